import pytest

from autosched import AutoschedError, PreloadMeasuredStates, RecordToFile, TaskScheduler, load_records
from autosched.records.errors import RecordWarning
from support.scripted import CountingPolicy, improving, search_task, tune

pytestmark = pytest.mark.filterwarnings("error")

TASKS = [search_task(size, size, size) for size in (48, 64, 80)]


@pytest.fixture
def log(tmp_path):
    return tmp_path / "records.json"


def resume(log, trials, latency=improving, tasks=TASKS, **options):
    tuner = TaskScheduler(tasks, load_log_file=log)
    return tune(tuner, trials, latency, measure_callbacks=[RecordToFile(log)], **options)


def test_a_file_that_does_not_exist_yet_is_a_fresh_start(log):
    assert tune(TaskScheduler(TASKS, load_log_file=log), 5)[0].resumed_trials == 0


def test_a_resumed_run_makes_the_choices_that_the_whole_run_made(log):
    _, whole = tune(TASKS, 403, num_measures_per_round=8)
    (_, first), (summary, second) = (resume(log, trials, num_measures_per_round=8) for trials in (203, 200))
    assert first.trials + second.trials == whole.trials
    assert (summary.trials, summary.resumed_trials) == (200, 203)


def test_bests_are_known_without_a_new_trial_and_are_what_new_trials_must_beat(log):
    before, _ = resume(log, 50)
    after, _ = resume(log, 0)
    assert (after.latency_s, after.initial_latency_s) == (before.latency_s, before.initial_latency_s)
    assert resume(log, 1)[1].incumbents[0] in [task.latency_s for task in before.tasks]


def test_a_cut_line_is_reported_and_the_good_lines_count(log):
    _, first = resume(log, 30)
    log.write_bytes(log.read_bytes()[:-15])
    with pytest.warns(RecordWarning, match="skipped line 34 "):
        summary, second = resume(log, 30)
    assert summary.resumed_trials == 29
    assert not set(first.trials[:-1]) & set(second.trials)


def test_other_tasks_in_the_file_are_left_alone(log):
    before, _ = resume(log, 60)
    assert resume(log, 0, tasks=TASKS[1:2])[0].resumed_trials == before.tasks[1].trials


def test_a_task_that_always_fails_does_not_end_a_resumed_run_but_a_machine_on_which_all_fail_does(log):
    def latency(task, number):
        return None if task == TASKS[2].task else improving(task, number)

    assert [resume(log, 200, latency)[0].trials for _ in range(2)] == [200, 200]
    with pytest.raises(AutoschedError, match="trials failed"):
        resume(log, 200, lambda *_: None)


def test_a_task_that_has_always_failed_gets_one_trial_in_each_later_run_and_more_once_that_succeeds(log):
    def latency(task, number):
        return None if task == TASKS[2].task else improving(task, number)

    runs = [resume(log, 200, latency)[0].tasks[2] for _ in range(3)]
    assert [(task.trials, task.status) for task in runs] == [(16, "failing"), (1, "failing"), (1, "failing")]
    mended = resume(log, 200)[0].tasks[2]
    assert mended.trials > 1 and mended.status == ""


def test_failures_add_up_over_short_runs_and_a_lone_task_ends_each_later_run_with_the_cause(log):
    resume(log, 10, lambda *_: None, TASKS[:1])
    for total in (16, 17):
        with pytest.raises(AutoschedError, match=r"trials failed.*it is noexec"):
            resume(log, 100, lambda *_: None, TASKS[:1])
        assert len(load_records(log)) == total


def test_a_file_of_failures_is_not_measured_again(log):
    _, first = resume(log, 9, lambda *_: None)
    summary, second = resume(log, 30)
    assert not set(first.trials) & set(second.trials)
    assert (summary.resumed_trials, summary.failures) == (9, {})


def test_records_for_other_shapes_are_explained(log):
    resume(log, 3)
    with pytest.warns(RecordWarning, match=r"other shapes or types: \(float32\[48, 48\]"):
        assert resume(log, 3, tasks=[search_task(50, 48, 48)])[0].resumed_trials == 0


def test_another_core_counts_best_is_a_starting_point_and_its_times_do_not_count(log):
    resume(log, 20, tasks=[search_task(cores=2)])
    with pytest.warns(RecordWarning, match=r"made for 2 cores \(the target has 1\)"):
        summary, runner = resume(log, 2, lambda *_: 5.0, [search_task()])
    assert [number for _, number in runner.trials] == [0, 19]
    assert (summary.resumed_trials, summary.latency_s) == (0, 5.0)


def test_a_preloaded_policy_resumes_one_task_and_sees_each_record_once(log):
    resume(log, 10, tasks=TASKS[:1])
    policy = CountingPolicy(TASKS[0])
    PreloadMeasuredStates(log).callback(policy)
    summary, runner = tune(TASKS[:1], 5, policies=[policy])
    assert (summary.resumed_trials, runner.trials[0][1]) == (10, 10)
    assert resume(log, 5, tasks=TASKS[:1], policies=[policy])[0].resumed_trials == 15
