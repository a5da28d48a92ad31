"""Every number that advice rests on. docs/reference/method.md says how they are used."""

from __future__ import annotations

from dataclasses import dataclass

from app.model.task import MIB

_GIB = 1024 * MIB


@dataclass(frozen=True, slots=True)
class Policy:
    # How much history it takes.
    fewest_tasks: int = 3
    enough_alike: int = 5  # tasks with the question's size unit or format
    latest_tasks: int = 20  # these show the work's present shape and own request
    many_tasks: int = 10  # overrule a kill, a wild peak, or a request for a far larger input

    # Screening. Ratios are between tasks of like size.
    like: float = 0.1  # sizes or levels within this share of each other are the same
    unlike: float = 2.0
    unlike_pattern: float = 1.5  # a name's peak, over the median of its name pattern
    wild: float = 16.0
    neighbours: int = 6  # on each side, in order of size
    tasks_for_each_outlier: int = 250
    # A rise is believed sooner than a fall, because following a false fall kills jobs.
    tasks_to_show_a_rise: int = 5
    tasks_to_show_a_fall: int = 20
    runs_to_show_a_fall: int = 3
    change_deviations: float = 4.0
    explained: float = 0.25  # the share of the error that size must remove to explain a value
    full_share: float = 0.8  # of the tasks, for peaks to count as filling any limit
    same_limit: float = 0.02  # limits and cards within this share of each other are the same
    full: tuple[float, float] = (0.9, 1.25)  # of a limit; some schedulers let a task go past
    startup_peak: int = 32 * MIB  # a sampled peak below this came before the work began

    # A test run has small peaks, far below a large request, on tiny inputs or for seconds.
    test_peak: int = _GIB
    test_request: int = 4 * _GIB
    test_input: int = 32 * MIB
    test_seconds: float = 60.0
    real_input: int = 512 * MIB
    real_seconds: float = 600.0

    # The forecast.
    half_weight_age: float = 60.0  # in tasks
    half_weight_distance: float = 0.3  # in standard deviations of log size
    distant_weight: float = 0.03
    trend_sharpness: float = 6.0
    latest_decay: float = 0.7
    view_sharpness: float = 16.0
    steady_error: float = 0.01  # a mean error at which a recipe counts as half steady
    noisy_error: float = 0.18  # and one at which the upper line counts as much as the outcomes
    weight_below_line: float = 0.02
    line_deviations: float = 1.5
    steady_trend_error: float = 0.03  # below this, a trend is trusted past the sizes seen
    unknown_growth: float = 0.85  # the power of size that is assumed where one size was seen
    furthest_growth: float = 32.0  # times the largest value seen, however large the input
    far: float = 8.0  # times the largest input, past which no confidence is claimed

    # Margins at a confidence of 0.99, in natural logs.
    margin: float = 0.01
    few_tasks_margin: float = 0.16  # over the number of tasks
    new_run_margin: float = 0.03  # where runs differ
    new_run_pads: float = 40.0  # small tasks differ more between runs, in ratio
    most_for_pads: float = 0.15
    few_runs_margin: float = 1.5  # over the number of runs, where they differ
    run_gaps: float = 10.0  # times the gap between the two highest runs, for all of these
    record_gaps: float = 3.0  # a new record may lie this many times as far out as the last ones
    most_margin: float = 0.693  # above the largest value, grown with the input
    least_waste_doubts: tuple[float, ...] = (0.3, 0.03, 0.15)  # for noise, few tasks and growth
    # Small tasks vary by this much, whatever their usual level.
    memory_pad: int = 24 * MIB
    runtime_pad: float = 60.0

    # Floors and caps.
    outgrown_rank: float = 0.125  # a request is too small if even this outcome exceeds it
    unmeasured_memory: int = _GIB  # where neither a peak nor a request is known
    rough_factor: float = 2.0
    family_factor: float = 1.25  # other recipes have other parameters, which no error shows
    kill_factor: float = 1.5  # times the limit, until the need is measured
    near_limit: float = 0.7
    no_retry_factor: float = 1.25
    no_retry_memory: float = 0.25  # the least share of the own request
    no_retry_runtime: float = 0.5
    no_retry_time_factor: float = 1.5  # times the largest share of its limit that a job has used
    cut_for_each_job: float = 0.01  # of a time limit, for each job past `many_tasks` that had it
    retries: int = 3  # what runners commonly allow

    # Cores.
    cores_rank: float = 0.9  # too few cores slow a task and do not kill it
    burst_share: float = 0.5  # 0: a task uses its mean all along; 1: one core or all of them
    most_slowdown: float = 1.5

    # Config adds these, since a busy node can double a run time and schedulers signal jobs early.
    limit_factor: int = 2
    limit_pad: int = 15 * 60

    # Step tables.
    # The sizes that are forecast, as multiples of the largest seen.
    knots: tuple[float, ...] = (2**-12, 2**-8, 2**-6, 2**-4, 1 / 8, 1 / 4, 1 / 2, 1, 2, 8, 16)
    sizes_to_double: int = 16  # on the grid of sizes at which a step may end
    finest_step: float = 0.02  # memory rises by at least this share from step to step
    memory_levels: int = 32  # within the sizes seen
    # Past them tasks are ever rarer, so steps widen. These too are multiples of the largest.
    further_steps: tuple[float, ...] = (1.1, 1.2, 1.4, 2, 2.8, 4, 5.6)


POLICY = Policy()
