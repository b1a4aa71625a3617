// Contests on a real device, with a scripted clock and a driver that spoils one candidate.
#include "backend/kernel_cache.h"
#include "backend/registry.h"
#include "backend/tuning.h"
#include "bench/contest.h"
#include "bench/expected.h"
#include "bench/problems.h"
#include "tests/check.h"

#include <stdlib.h>
#include <unistd.h>

#define GEMM "gemm type=f16 m=32 n=8 k=32"

enum spoiling { SOUND, COMPUTES_NOTHING, FAILS_TO_LOAD, IS_TOO_LARGE };
enum { CANDIDATES = 3 };

struct script {
    double seconds[CANDIDATES], spread;
    double later_seconds; // of any but the default, after its first timing. Zero for no change
    enum spoiling spoiling;
    int spoiled;
};

static struct {
    struct contest contest;
    struct script script;
    const struct driver *driver;
    int timings[CANDIDATES], last_run;
    char path[PATH_SIZE];
} run;

static bool is_spoiled(const struct launch *launch, enum spoiling spoiling) {
    return run.script.spoiling == spoiling && launch->choice.candidates &&
           launch->choice.candidate == run.script.spoiled;
}

static sinter_status run_plan(sinter_device *device, struct plan *plan) {
    run.last_run = plan->launches->choice.candidate;
    return is_spoiled(plan->launches, COMPUTES_NOTHING) ? SINTER_OK : run.driver->run(device, plan);
}

static sinter_status load_kernel(sinter_device *device, const struct blob *binary, const struct launch *shape,
                                 void **handle) {
    if (is_spoiled(shape, FAILS_TO_LOAD))
        return FAIL(SINTER_UNAVAILABLE, "a spoiled kernel");
    if (is_spoiled(shape, IS_TOO_LARGE) && shape->threads > 64)
        return FAIL(SINTER_UNSUPPORTED, "too many threads");
    return run.driver->load(device, binary, shape, handle);
}

// The time is that of the candidate which really ran.
static sinter_status read_script(struct repeated_trial *trial, double seconds, struct timing *timing) {
    (void)seconds;
    device_forget_plans(trial->trial.device);
    TRY(repeated_start(trial));
    bool changes = run.last_run && run.timings[run.last_run]++ && run.script.later_seconds > 0;
    *timing =
        (struct timing){changes ? run.script.later_seconds : run.script.seconds[run.last_run], run.script.spread, 1};
    return SINTER_OK;
}

static struct problem problem_from(const char *text) {
    struct problem problem = {0};
    problem_parse(text, &problem);
    return problem;
}

// Returns the winner, or NONE if there was no result to save.
static int hold_contest(struct script script) {
    static struct driver driver;
    sinter_device *device = run.contest.device;
    run.driver = device->driver;
    driver = *run.driver;
    driver.run = run_plan;
    driver.load = load_kernel;
    run.script = script;
    memset(run.timings, 0, sizeof run.timings);
    if (script.spoiling >= FAILS_TO_LOAD)
        kernels_trim(device, 0);
    device->driver = &driver;
    contest_run(&run.contest, problem_from(GEMM));
    device->driver = run.driver;
    return contest_save(&run.contest) == SINTER_OK && run.contest.outcome == MEASURED ? run.contest.winner : NONE;
}

// What the problem's launch takes on the device as it is now.
static int candidate_in_use(void) {
    static struct scene scene;
    struct problem problem = problem_from(GEMM);
    struct trial trial = {0};
    sinter_device *device = run.contest.device;
    bool ran = pose_problem(&scene, device, &problem) == SINTER_OK &&
               trial_open(&trial, device, &scene, PLACE_APART, 1) == SINTER_OK &&
               device_compute(device, &trial.graph, 0, true) == SINTER_OK;
    int candidate = ran ? device->last_started->launches->choice.candidate : NONE;
    trial_close(&trial);
    graph_free(&scene.graph);
    return candidate;
}

static int candidate_after_reopening(void) {
    device_close(run.contest.device);
    return device_open(run.contest.device) == SINTER_OK ? candidate_in_use() : NONE;
}

static int saved_rules(void) {
    struct text text = {0};
    struct config_rules rules = {0};
    int count = tuning_read(run.path, &text, &rules) == SINTER_OK ? rules.count : NONE;
    text_free(&text);
    free(rules.list);
    return count;
}

static bool write_file(const char *text) {
    return os_replace_file(run.path, &(struct blob){(void *)text, strlen(text)}, 1);
}

static void the_fastest_is_used_from_the_next_opening(void) {
    CHECK(hold_contest((struct script){.seconds = {3, 2, 1}}) == 2 && run.contest.count == CANDIDATES);
    CHECK(saved_rules() == 1 && candidate_in_use() == 0);
    CHECK(candidate_after_reopening() == 2);
}

// The device still has the earlier winner's rule.
static void a_winner_is_replaced_or_dropped(void) {
    CHECK(hold_contest((struct script){.seconds = {3, 1, 2}}) == 1 && saved_rules() == 1);
    CHECK(hold_contest((struct script){.seconds = {1, 2, 3}}) == 0 && saved_rules() == 0);
    CHECK(candidate_in_use() == 2);
}

static void noise_does_not_win(void) {
    CHECK(hold_contest((struct script){.seconds = {1, 0.99, 2}}) == 0);
    CHECK(hold_contest((struct script){.seconds = {1, 0.8, 2}, .spread = 0.3}) == 0);
    CHECK(hold_contest((struct script){.seconds = {1, 0.5, 2}, .later_seconds = 1}) == 0);
}

static void a_faulty_candidate_does_not_win(enum spoiling spoiling, const char *reason) {
    int max_threads = run.contest.device->target.max_threads;
    CHECK(hold_contest((struct script){.seconds = {3, 1, 2}, .spoiling = spoiling, .spoiled = 1}) == 2);
    CHECK(strstr(run.contest.contenders[1].fault, reason) && !run.timings[1]);
    CHECK(run.contest.device->target.max_threads == max_threads);
}

static void a_wrong_default_changes_nothing(void) {
    CHECK(write_file(GEMM " batch=1: threads=64\n"));
    CHECK(hold_contest((struct script){.seconds = {3, 1, 2}, .spoiling = COMPUTES_NOTHING}) == NONE);
    CHECK(run.contest.outcome == FAILED && strstr(run.contest.reason, "the default") && saved_rules() == 1);
}

static void other_rules_stay(void) {
    CHECK(write_file("# a comment; with: anything\nmatvec type=q4_K m=64 n=1 k=256 batch=1: threads=256\n"
                     "gemm: candidate=2 # wider\n"));
    CHECK(hold_contest((struct script){.seconds = {3, 1, 2}}) == 1 && saved_rules() == 3);
    CHECK(candidate_after_reopening() == 1);
}

static void a_damaged_file_is_passed_over_and_replaced(void) {
    CHECK(write_file("candidate=2\ngemm type=f16 m=3") && saved_rules() == NONE);
    CHECK(write_file("candidate=2\ngemm tile=3\n") && candidate_after_reopening() == 0);
    CHECK(hold_contest((struct script){.seconds = {3, 1, 2}}) == 1 && saved_rules() == 1);
}

static void each_kind_of_problem_is_posed(void) {
    static const char *const texts[] = {"matvec type=q4_K m=1536 n=1 k=2048 batch=8",
                                        "matvec type=f16 m=64 n=3 k=128",
                                        "gemm type=q6_K m=4096 n=512 k=14336",
                                        "experts type=q4_K m=1536 n=4096 k=2048 batch=128",
                                        "convolution type=f32 m=4096 n=512 k=2880",
                                        "convolution type=f16 m=1280 n=64 k=11520",
                                        "attention type=q8_0 m=1 n=8192 k=128 batch=8 gqa=4",
                                        "attention type=f16 m=4096 n=128 k=40 batch=8"};
    static struct scene scene;
    for (int i = 0; i < COUNT_OF(texts); i++) {
        struct problem problem = problem_from(texts[i]);
        CHECK(pose_problem(&scene, run.contest.device, &problem) == SINTER_OK);
    }
    graph_free(&scene.graph);
    contest_run(&run.contest, problem_from("gemm type=f16 m=32 n=1 k=32"));
    CHECK(run.contest.outcome == SKIPPED && strstr(run.contest.reason, "poses"));
}

// They must be far closer to the reference's than any limit that they are used for.
static void large_results_are_the_references(const char *text) {
    static struct scene scene;
    struct problem problem = problem_from(text);
    struct truth expected = {0}, reference = {0};
    double error = 0;
    bool agree =
        pose_problem(&scene, run.contest.device, &problem) == SINTER_OK &&
        expected_find(&expected, &scene, run.contest.cpu) == SINTER_OK &&
        truth_find(&reference, &scene, 1) == SINTER_OK &&
        truth_judge(&reference, scene.graph.count - 1, expected.after[scene.graph.count - 1], &error) == SINTER_OK;
    truth_free(&expected);
    truth_free(&reference);
    graph_free(&scene.graph);
    CHECK(agree && error > 0 && error < 1e-11);
}

int main(int count, char **arguments) {
    char folder[] = "/tmp/sinter-contests-XXXXXX";
    if (!mkdtemp(folder))
        return 1;
    setenv("SINTER_CACHE_DIR", folder, true);
    unsetenv("SINTER_CONFIG");
    run.contest.time = read_script;
    // Without cooperative matrices, every device has the portable GEMM's candidates.
    setenv("SINTER_VULKAN_MATRICES", "0", true);
    bool opened = device_open_named(count > 1 ? arguments[1] : "vulkan0", &run.contest.device) == SINTER_OK &&
                  device_open_named("cpu", &run.contest.cpu) == SINTER_OK && tuning_path(run.contest.device, run.path);
    if (opened) {
        RUN(the_fastest_is_used_from_the_next_opening());
        RUN(a_winner_is_replaced_or_dropped());
        RUN(noise_does_not_win());
        RUN(a_faulty_candidate_does_not_win(COMPUTES_NOTHING, "nan, not"));
        RUN(a_faulty_candidate_does_not_win(FAILS_TO_LOAD, "a spoiled kernel"));
        RUN(a_faulty_candidate_does_not_win(IS_TOO_LARGE, "cannot have 256 threads"));
        RUN(a_wrong_default_changes_nothing());
        RUN(other_rules_stay());
        RUN(a_damaged_file_is_passed_over_and_replaced());
        RUN(each_kind_of_problem_is_posed());
        RUN(large_results_are_the_references("gemm type=q4_K m=256 n=16 k=14336"));
        RUN(large_results_are_the_references("experts type=q8_0 m=256 n=128 k=2048 batch=8"));
        RUN(large_results_are_the_references("convolution type=f32 m=1024 n=128 k=576"));
        RUN(large_results_are_the_references("attention type=q8_0 m=8 n=8192 k=128 batch=2 gqa=2"));
    } else {
        printf("%s\n0 passed, 0 failed, 1 skipped\n", sinter_last_error());
    }
    os_trim_directory(folder, ".sinter-", 0);
    rmdir(folder);
    return opened ? finish_tests() : 0;
}
