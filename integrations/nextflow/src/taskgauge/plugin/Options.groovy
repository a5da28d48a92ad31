package taskgauge.plugin

import nextflow.config.spec.ConfigOption
import nextflow.config.spec.ConfigScope
import nextflow.config.spec.ScopeName
import nextflow.script.dsl.Description

/** Declares the config scope `taskgauge`, since Nextflow warns of options that nobody declares. */
@ScopeName('taskgauge')
@Description('Records tasks in taskgauge, and sizes them by its advice.')
class Options implements ConfigScope {
    @ConfigOption
    @Description('Whether the plugin does anything.')
    public Boolean enabled

    @ConfigOption
    @Description('The address of the service.')
    public String url

    @ConfigOption
    @Description('The file that holds the token, if not the default one.')
    public String tokenFile

    @ConfigOption
    @Description('A shell command that starts the hook, put in front of each beforeScript.')
    public String hook

    @ConfigOption
    @Description('Whether the inputs of tasks are measured.')
    public Boolean inputSizes

    @ConfigOption
    @Description('Whether tasks ask for less than their own request where history allows.')
    public Boolean size

    @ConfigOption
    @Description('Whether cores are also lowered where the command reads task.cpus.')
    public Boolean threads

    @ConfigOption
    @Description('How much slower tasks may get on fewer cores or a smaller heap: 0.25 is 25%.')
    public Float maxSlowdown

    @ConfigOption
    @Description('The seconds for which a run may wait for advice, for the size of an input, or to send its last report.')
    public Integer maxWait

    @ConfigOption
    @Description('Whether each task goes to the smallest queue that fits.')
    public Boolean queues

    @ConfigOption
    @Description('A regular expression for the processes that keep their own request.')
    public String skip
}
