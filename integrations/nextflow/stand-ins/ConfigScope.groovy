// Nextflow 25.04 lacks these types, without which the class Options could be neither compiled nor loaded.
package nextflow.config.spec

import java.lang.annotation.Retention
import java.lang.annotation.RetentionPolicy

interface ConfigScope {}

@Retention(RetentionPolicy.RUNTIME)
@interface ScopeName {
    String value()
}

@Retention(RetentionPolicy.RUNTIME)
@interface ConfigOption {}
