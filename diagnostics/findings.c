#include "diagnostics/findings.h"

#include "backend/judge.h"
#include "base/escape.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

void compare_block(struct comparison *comparison, sinter_type type, const uint8_t *got, const uint8_t *wanted,
                   int64_t number) {
    int block = type_info(type)->block;
    for (int i = 0; i < block; i++) {
        double x = cpu_judge.decode(type, got, i), y = cpu_judge.decode(type, wanted, i);
        bool same = x == y || (isnan(x) && isnan(y));
        double distance = same ? 0 : isfinite(x - y) && !is_integer(type) ? fabs(x - y) : INFINITY;
        comparison->differences += distance * distance;
        comparison->squares += isfinite(y) ? y * y : 0;
        if (distance > comparison->largest)
            *comparison =
                (struct comparison){comparison->differences, comparison->squares, distance, x, y, number * block + i};
    }
}

double comparison_error(const struct comparison *comparison) {
    return comparison->differences == 0 ? 0 : comparison->differences / comparison->squares;
}

double type_limit(sinter_type type) {
    if (is_quantised(type) || type_info(type)->bytes == 1)
        return SEVERAL_PRODUCTS_LIMIT;
    return type == SINTER_BF16 ? PRODUCT_LIMIT : CONVERSION_LIMIT;
}

bool findings_judge(struct findings *findings, const struct comparison *comparison, double limit,
                    struct origin origin) {
    double error = comparison_error(comparison), share = error / limit;
    if (share <= findings->worst_share)
        return share <= 1;
    struct text raw = {0}, line = {0};
    text_printf(&raw, "%s: ", origin.place);
    node_describe(origin.node, &raw);
    text_printf(&raw, " has error %.3g (limit %.3g); element %" PRId64 " is %.9g, not %.9g; in %s", error, limit,
                comparison->element, comparison->got, comparison->wanted, origin.context);
    text_add_escaped(&line, AS_TEXT, text_string(&raw));
    (void)snprintf(findings->worst, sizeof findings->worst, "%s", text_string(&line));
    if (share > 1 && !has_fault(findings))
        memcpy(findings->first, findings->worst, sizeof findings->first);
    findings->worst_share = share;
    text_free(&raw);
    text_free(&line);
    return share <= 1;
}

static void add_tally(struct tally_of_checks *total, struct tally_of_checks later) {
    total->checked += later.checked;
    total->differing += later.differing;
}

void findings_add(struct findings *total, const struct findings *later) {
    if (!has_fault(total))
        memcpy(total->first, later->first, sizeof total->first);
    if (later->worst_share > total->worst_share)
        memcpy(total->worst, later->worst, sizeof total->worst);
    total->worst_share = fmax(total->worst_share, later->worst_share);
    add_tally(&total->groups, later->groups);
    add_tally(&total->rewritten_nodes, later->rewritten_nodes);
}

void findings_summarise(const struct findings *findings, struct text *text) {
    text_printf(text, "sinter: check: %" PRId64 " of %" PRId64 " groups differ from the reference\n",
                findings->groups.differing, findings->groups.checked);
    if (findings->rewritten_nodes.checked)
        text_printf(text, "sinter: check: %" PRId64 " of %" PRId64 " rewritten nodes differ from the graph as given\n",
                    findings->rewritten_nodes.differing, findings->rewritten_nodes.checked);
    if (has_fault(findings))
        text_printf(text, "sinter: check: first: %s\n", findings->first);
    if (has_fault(findings) || (findings->worst_share > 0 && log_enabled()))
        text_printf(text, "sinter: check: worst: %s\n", findings->worst);
}
