#include "policy/free_text.h"

#include <ctype.h>
#include <string.h>

#include "policy/base/buffer.h"
#include "policy/mask/detector.h"
#include "policy/secret_name.h"

enum {
    LONGEST_LOOK = 32 /* longer than a pseudonym's digest */
};

/* A pseudonym can pass a check by chance, and a reason that holds one may be given again. */
static bool is_within_pseudonym(const struct detection *found)
{
    struct slice text = slice_first(found->text, found->start + LONGEST_LOOK);
    size_t end = found->start;
    while (end < text.length && isalnum((unsigned char)text.data[end]))
        end++;
    return end >= found->end && secret_name_digest_in(slice_first(text, end)).data;
}

static void blot_matches(char *text, struct slice original, const char *detector_name)
{
    struct detector *detector = detector_new_builtin(slice_of(detector_name));
    struct detection detection = {.text = original};
    size_t budget = detector_budget(detector, original.length);
    while (detector_next(detector, &detection, &budget) == MATCH_YES) {
        if (!is_within_pseudonym(&detection))
            memset(text + detection.start, '*', detection.end - detection.start);
    }
    detector_free(detector);
}

void free_text_redact(char *text, size_t length)
{
    /* An email address stays: it is how a reason names a colleague. */
    static const char *const detectors[] = {"card", "iban", "us-ssn", "jwt"};

    /* Matches may overlap, so each is looked for in the text as it was. */
    struct buffer original = {0};
    buffer_append(&original, (struct slice){text, length});
    for (size_t i = 0; i < COUNT_OF(detectors); i++)
        blot_matches(text, buffer_slice(&original), detectors[i]);
    buffer_wipe(&original);
}
