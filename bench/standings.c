#include "bench/standings.h"

#include "backend/tuning.h"

void standings_add_device(struct standings *standings, const sinter_device *device, const char *path) {
    struct text *text = &standings->text;
    if (standings->json) {
        text_printf(text, "%s\n {\"device\": \"%s\", \"software\": ", standings->devices ? "\n ]}," : "{\"devices\": [",
                    device->info.name);
        text_add_quoted(text, AS_JSON, device->identity);
        text_add(text, ", \"file\": ");
        text_add_quoted(text, AS_JSON, path);
        text_add(text, ", \"results\": [");
    } else {
        text_printf(text, "%s%s: ", standings->devices ? "\n" : "", device->info.name);
        text_add_escaped(text, AS_TEXT, device->identity);
        text_add(text, ".\nWinners are kept in ");
        text_add_escaped(text, AS_TEXT, path);
        text_printf(text, "\n\n%-*s %5s %11s %11s %8s  winner\n", standings->problem_width, "problem", "tried",
                    "default us", "best us", "speed-up");
    }
    standings->devices++;
    standings->rows = 0;
}

static void add_config(const struct contender *contender, struct text *text) {
    struct config_choice launched = contender->rule;
    launched.splits = contender->splits;
    config_print(&launched, text);
}

static void row_for_people(struct standings *standings, const struct contest *contest) {
    struct text *text = &standings->text;
    const struct contender *all = contest->contenders, *winner = &all[contest->winner];
    size_t start = text->length;
    problem_print(&contest->problem, text);
    text_printf(text, "%*s", (int)max64(standings->problem_width - (int64_t)(text->length - start), 0), "");
    if (contest->outcome == MEASURED) {
        text_printf(text, " %5d %11.2f %11.2f %7.2fx  %s", contest->count, all->timing.seconds * 1e6,
                    winner->timing.seconds * 1e6, all->timing.seconds / winner->timing.seconds,
                    contest->winner ? "" : "the default");
        if (contest->winner)
            add_config(winner, text);
    } else {
        text_printf(text, " %s: ", outcome_name(contest->outcome));
        text_add_escaped(text, AS_TEXT, contest->reason);
    }
    for (int i = 1; i < contest->count; i++) {
        if (!all[i].fault[0])
            continue;
        text_add(text, "\n    rejected ");
        add_config(&all[i], text);
        text_add(text, ": ");
        text_add_escaped(text, AS_TEXT, all[i].fault);
    }
    text_add(text, "\n");
}

static void contender_as_json(const struct contender *contender, struct text *text) {
    text_add(text, "\n    {\"config\": \"");
    add_config(contender, text);
    text_add(text, "\"");
    if (contender->fault[0]) {
        text_add(text, ", \"rejected\": ");
        text_add_quoted(text, AS_JSON, contender->fault);
    } else if (contender->timing.seconds > 0) {
        text_printf(text, ", \"us\": %.6g, \"spread_percent\": %.3g", contender->timing.seconds * 1e6,
                    contender->timing.spread * 100);
    }
    text_add(text, "}");
}

static void row_as_json(struct standings *standings, const struct contest *contest) {
    struct text *text = &standings->text;
    const struct contender *all = contest->contenders, *winner = &all[contest->winner];
    text_printf(text, "%s\n  {\"problem\": \"", standings->rows ? "," : "");
    problem_print(&contest->problem, text);
    text_printf(text, "\", \"status\": \"%s\"", outcome_name(contest->outcome));
    if (contest->outcome == MEASURED) {
        text_printf(text, ", \"default_us\": %.6g, \"best_us\": %.6g, \"winner\": %s", all->timing.seconds * 1e6,
                    winner->timing.seconds * 1e6, contest->winner ? "\"" : "null");
        if (contest->winner)
            add_config(winner, text);
        text_add(text, contest->winner ? "\"" : "");
    } else {
        text_add(text, ", \"reason\": ");
        text_add_quoted(text, AS_JSON, contest->reason);
    }
    text_add(text, ", \"contenders\": [");
    for (int i = 0; i < contest->count; i++) {
        text_add(text, i ? "," : "");
        contender_as_json(&all[i], text);
    }
    text_add(text, "]}");
}

void standings_add_contest(struct standings *standings, const struct contest *contest) {
    (standings->json ? row_as_json : row_for_people)(standings, contest);
    standings->rows++;
}

void standings_end(struct standings *standings) {
    if (standings->json && standings->devices)
        text_add(&standings->text, "\n ]}\n]}\n");
}
