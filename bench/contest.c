#include "bench/contest.h"

#include "backend/launches.h"
#include "backend/plan.h"
#include "backend/tuning.h"
#include "bench/expected.h"
#include "bench/problems.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { CHECKED_RUNS = 2, FINAL_ROUNDS = 2 };
#define HEAT_SECONDS 0.03
#define FINAL_SECONDS 0.1
#define LEAST_GAIN 0.03

struct judging {
    struct launch_sink sink;
    struct contest *contest;
    struct scene scene;
    struct truth truth;
    const struct schedule *schedule; // while the contenders are listed and compiled
    struct config_choice chosen;     // by the problem's last launch that the sink was given
    struct config_choice rule;
    struct config_rules rules;
    int max_threads; // the target's, once the default has been loaded
};

// A kernel that cannot have its threads lowers the target's limit, which must not affect the next contender.
static void force(struct judging *judging, const struct config_choice *rule) {
    struct target *target = &judging->contest->device->target;
    judging->rule = *rule;
    judging->rules = (struct config_rules){&judging->rule, 1, 1};
    target->rules = &judging->rules;
    target->max_threads = judging->max_threads;
}

static sinter_status lower_forced(struct judging *judging, const struct config_choice *rule, struct launch_sink *sink) {
    const sinter_device *device = judging->contest->device;
    force(judging, rule);
    for (int g = 0; g < judging->schedule->count; g++)
        TRY(device->driver->lower(&device->target, &judging->schedule->groups[g], sink));
    return SINTER_OK;
}

static sinter_status note_choice(struct launch_sink *sink, const struct launch *launch, struct recipe recipe) {
    struct judging *judging = (struct judging *)sink;
    (void)recipe;
    if (launch->blocks && launch->choice.candidates &&
        same_problem(&launch->choice.problem, &judging->contest->problem))
        judging->chosen = launch->choice;
    return SINTER_OK;
}

// Leaves in `chosen` what the problem's launch becomes under this rule. It has no candidates if there is no such
// launch.
static sinter_status choose(struct judging *judging, int family, int candidate, int splits) {
    struct config_choice rule = {.problem = judging->contest->problem, .splits = splits, .candidate = candidate};
    memset(&rule.config, ANY, sizeof rule.config); // every bit of ANY is set
    rule.config.family = family;
    judging->chosen = (struct config_choice){0};
    return lower_forced(judging, &rule, &judging->sink);
}

// The planner's splits, and then others around those, unless it cuts them to a count that is already entered.
static void enter_candidate(struct judging *judging, int family, int candidate) {
    struct contest *contest = judging->contest;
    int wanted[SPLIT_CHOICES] = {ANY};
    for (int i = 0; i < SPLIT_CHOICES; i++) {
        // One that cannot be lowered fails its check, which says why.
        (void)choose(judging, family, candidate, wanted[i]);
        int splits = judging->chosen.splits;
        bool is_new = judging->chosen.candidates;
        for (const struct contender *other = contest->contenders; other < contest->contenders + contest->count; other++)
            is_new &= other->splits != splits ||
                      memcmp(&other->rule.config, &judging->chosen.config, sizeof other->rule.config) != 0;
        if (is_new) {
            struct contender *contender = &contest->contenders[contest->count++];
            *contender = (struct contender){.rule = judging->chosen, .splits = splits};
            contender->rule.candidate = ANY;
            contender->rule.splits = i ? splits : ANY;
        }
        if (!i) {
            wanted[1] = splits > 1 ? splits / 2 : 4;
            wanted[2] = 2 * splits;
            wanted[3] = 1;
        }
    }
}

static sinter_status lower_contenders(void *context, const struct target *target, struct launch_sink *sink) {
    struct judging *judging = context;
    if (target->max_threads != judging->max_threads)
        return FAIL(SINTER_INVALID, "a contender's block is too large");
    for (int i = 0; i < judging->contest->count; i++)
        TRY(lower_forced(judging, &judging->contest->contenders[i].rule, sink));
    return SINTER_OK;
}

// As one batch, so that they compile in parallel. A failure comes again in the check of the contender at fault.
static void compile_contenders(struct judging *judging) {
    struct plan all = {0};
    (void)launches_emit(judging->contest->device, &all, lower_contenders, judging, false);
    launches_free(judging->contest->device, &all);
}

static sinter_status enter_contenders(struct judging *judging) {
    TRY(choose(judging, ANY, 0, ANY));
    int candidates = judging->chosen.candidates;
    if (!candidates)
        return FAIL(SINTER_UNSUPPORTED, "its graph became another problem once it was placed");
    // The default comes first. cuBLASLt is in no list of candidates, and tuning must not bring FP8's coarser input.
    enter_candidate(judging, ANY, ANY);
    if (judging->contest->problem.type != SINTER_F8_E4M3)
        enter_candidate(judging, FAMILY_CUBLAS, ANY);
    for (int candidate = 0; candidate < candidates; candidate++)
        enter_candidate(judging, ANY, candidate);
    compile_contenders(judging);
    return SINTER_OK;
}

// A kernel depends on where its operands lie and how they are packed, so the default is planned for real.
static sinter_status plan_contenders(struct judging *judging) {
    sinter_device *device = judging->contest->device;
    struct trial trial;
    struct plan *plan = NULL;
    device->target.rules = NULL;
    sinter_status status = trial_open(&trial, device, &judging->scene, PLACE_APART, 1);
    os_lock(&device->lock);
    if (status == SINTER_OK)
        status = plan_build(device, &trial.graph, true, &plan);
    if (status == SINTER_OK) {
        judging->max_threads = device->target.max_threads;
        judging->schedule = &plan->schedule;
        status = enter_contenders(judging);
        plan_free(device, plan);
    }
    os_unlock(&device->lock);
    trial_close(&trial);
    return status;
}

// Fails if the contest cannot go on: the default is at fault, or the device is lost.
static sinter_status note_fault(struct judging *judging, int index, sinter_status status) {
    struct contest *contest = judging->contest;
    struct contender *contender = &contest->contenders[index];
    // It then ran as some other configuration.
    if (status == SINTER_OK && contest->device->target.max_threads != judging->max_threads)
        status = FAIL(SINTER_UNSUPPORTED, "its kernel cannot have %d threads", contender->rule.config.threads);
    if (status == SINTER_OK)
        return SINTER_OK;
    (void)snprintf(contender->fault, sizeof contender->fault, "%s", sinter_last_error());
    if (!index)
        return FAIL(status, "the default: %s", contender->fault);
    return contest->device->failure == SINTER_OK ? SINTER_OK
                                                 : FAIL(status, "the device was lost: %s", contender->fault);
}

static sinter_status check_contender(struct judging *judging, int index) {
    double error = 0;
    force(judging, &judging->contest->contenders[index].rule);
    return note_fault(
        judging, index,
        check_on_device(judging->contest->device, &judging->scene, &judging->truth, PLACE_APART, true, &error));
}

static sinter_status time_contender(struct judging *judging, struct repeated_trial *run, int index, double seconds) {
    struct contender *contender = &judging->contest->contenders[index];
    if (contender->fault[0])
        return SINTER_OK;
    force(judging, &contender->rule);
    return note_fault(judging, index, judging->contest->time(run, seconds, &contender->timing));
}

static bool beats(const struct contender *challenger, const struct contender *holder) {
    double noise = fmax(LEAST_GAIN, fmax(challenger->timing.spread, holder->timing.spread));
    return !challenger->fault[0] && challenger->timing.seconds * (1 + noise) < holder->timing.seconds;
}

// The fastest of many short timings is partly luck, so it must win again, taking turns with the default.
static sinter_status race(struct judging *judging, struct repeated_trial *run) {
    struct contest *contest = judging->contest;
    const struct contender *all = contest->contenders;
    int best = 0;
    for (int i = 0; i < contest->count; i++) {
        TRY(time_contender(judging, run, i, HEAT_SECONDS));
        best = !all[i].fault[0] && all[i].timing.seconds < all[best].timing.seconds ? i : best;
    }
    for (int round = 0; best && round < FINAL_ROUNDS; round++) {
        TRY(time_contender(judging, run, 0, FINAL_SECONDS));
        TRY(time_contender(judging, run, best, FINAL_SECONDS));
        best = beats(&all[best], all) ? best : 0;
    }
    contest->winner = best;
    return SINTER_OK;
}

// The copies all write one result, so that they cannot overlap more than a model's layers do.
static sinter_status open_copies(struct judging *judging, struct repeated_trial *run, int copies) {
    int nodes = judging->scene.graph.count;
    *run = (struct repeated_trial){.fusion = true};
    TRY(trial_open(&run->trial, judging->contest->device, &judging->scene, PLACE_APART, copies));
    for (int copy = 1; copy < copies; copy++)
        run->trial.graph.nodes[copy * nodes + nodes - 1].home = run->trial.graph.nodes[nodes - 1].home;
    return trial_load(&run->trial, &judging->truth);
}

static sinter_status time_contenders(struct judging *judging) {
    struct contest *contest = judging->contest;
    struct repeated_trial run;
    sinter_status status = open_copies(judging, &run, 1);
    if (status == SINTER_OK)
        status = time_contender(judging, &run, 0, 0);
    trial_close(&run.trial);
    TRY(status);
    status = open_copies(judging, &run,
                         copies_past_cache(contest->device, &judging->scene, contest->contenders->timing.seconds));
    if (status == SINTER_OK)
        status = race(judging, &run);
    trial_close(&run.trial);
    return status;
}

static sinter_status judge(struct judging *judging) {
    struct contest *contest = judging->contest;
    contest->outcome = SKIPPED;
    TRY(pose_problem(&judging->scene, contest->device, &contest->problem));
    if (!scene_fits(&judging->scene, contest->device))
        return SINTER_NO_MEMORY;
    contest->outcome = FAILED;
    judging->scene.runs = CHECKED_RUNS;
    TRY(plan_contenders(judging));
    TRY(expected_find(&judging->truth, &judging->scene, contest->cpu));
    for (int i = 0; i < contest->count; i++)
        TRY(check_contender(judging, i));
    TRY(time_contenders(judging));
    contest->outcome = MEASURED;
    return SINTER_OK;
}

void contest_run(struct contest *contest, struct problem problem) {
    struct judging judging = {.sink.add = note_choice, .contest = contest};
    struct target usual = contest->device->target;
    contest->problem = problem;
    contest->count = contest->winner = 0;
    sinter_status status = judge(&judging);
    contest->outcome = status == SINTER_NO_MEMORY ? SKIPPED : contest->outcome;
    (void)snprintf(contest->reason, sizeof contest->reason, "%s", status == SINTER_OK ? "" : sinter_last_error());
    contest->device->target = usual;
    truth_free(&judging.truth);
    graph_free(&judging.scene.graph);
}

sinter_status contest_save(const struct contest *contest) {
    if (contest->outcome != MEASURED)
        return SINTER_OK;
    return tuning_save(contest->device, &contest->problem,
                       contest->winner ? &contest->contenders[contest->winner].rule : NULL);
}
