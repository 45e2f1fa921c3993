#include "daemon/base/spelling.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/base/base.h"

enum { WORD_MAX = 32 };

static bool same_letter(char a, char b)
{
    return tolower((uint8_t)a) == tolower((uint8_t)b);
}

/* Edits from a to b, where swapping two neighbours counts as one. */
static unsigned edit_distance(const char *a, size_t a_len, const char *b, size_t b_len)
{
    unsigned cost[WORD_MAX + 1][WORD_MAX + 1];

    for (unsigned i = 0; i <= a_len; i++) {
        for (unsigned j = 0; j <= b_len; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            unsigned best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
            best = MIN(best, cost[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]))
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[a_len][b_len];
}

void spelling_offer(struct spelling *spelling, const char *candidate)
{
    size_t typed_len = strlen(spelling->typed), len = strlen(candidate);

    if (typed_len > WORD_MAX || len > WORD_MAX)
        return;
    unsigned distance = edit_distance(spelling->typed, typed_len, candidate, len);
    bool is_start = typed_len >= 3 && strncasecmp(spelling->typed, candidate, typed_len) == 0;
    bool is_close = is_start || distance <= MAX(typed_len, len) / 3;

    if (is_close && (!spelling->best || distance < spelling->distance)) {
        spelling->best = candidate;
        spelling->distance = distance;
    }
}
