/* The last stage for an observed service. The command has been allowed, masked and given its
 * records by what observation lends. This notes what grants would do the same without it. */
#include <limits.h>

#include "policy/command/selection.h"
#include "policy/decide/context.h"
#include "policy/decide/cover.h"
#include "policy/decide/listing.h"
#include "policy/decide/protection.h"
#include "policy/secret_name.h"

enum {
    READING = PERMISSION_VIEW | PERMISSION_READ,
    UNMASKING = READING | PERMISSION_UNMASKED,
    DESTROYING = PERMISSION_WRITE | PERMISSION_DESTROY,
};

_Static_assert(NEED_REASON == 1 << PERMISSION_COUNT, "the settings follow the permissions");

struct study {
    const struct decision_context *context;
    const struct facts *command;
    struct actor own;
    bool wants_reason; /* a write needs a standing reason, even if it destroys nothing */
};

const char *need_name(unsigned bit)
{
    static const char *const settings[] = {"standing_reason", "overwrite_masked", "unpinned"};
    return bit < PERMISSION_COUNT ? PERMISSION_NAMES[bit] : settings[bit - PERMISSION_COUNT];
}

/* A setting counts only in a grant of its permission, so a missing one brings that along. */
static unsigned missing_from(const struct study *study, const struct rights *own, unsigned wanted)
{
    const struct decision_context *context = study->context;
    unsigned missing = wanted & ~own->allowed;
    bool stated = context->verdict->obligations.reason_source != REASON_STANDING;
    bool spares_approval = study->own.connection->environment->needs_approval;
    if ((wanted & PERMISSION_DESTROY) && (!stated || spares_approval) && !own->standing_destroy)
        missing |= DESTROYING | NEED_REASON;
    if ((wanted & PERMISSION_WRITE) && study->wants_reason && !own->standing_write)
        missing |= PERMISSION_WRITE | NEED_REASON;
    return missing;
}

static void note(const struct study *study, struct need need)
{
    const struct observer *observer = study->context->circumstances->observer;
    if (need.database == CURRENT_DATABASE)
        need.database = study->own.database;
    if (need.missing)
        observer->note(observer->context, &need);
}

static void note_somewhere(const struct study *study, bool channel, int database, unsigned missing)
{
    note(study, (struct need){NEED_SOMEWHERE, SLICE_ABSENT, channel, database, missing});
}

static void note_connection(const struct study *study, unsigned missing)
{
    note(study, (struct need){.scope = NEED_CONNECTION, .missing = missing});
}

/* ---- Patterns. A listing or a subscription needs all that it asks for, not only what is there
 * today. A grant whose pattern matches the text of this one is taken to cover it. */

static void note_pattern(const struct study *study, struct target target, unsigned wanted)
{
    const struct actor *actor = &study->own;
    struct secret_reach reach = secret_reach_of_glob(actor->connection, target.name);
    bool is_name = pattern_literal_length(target.name) == target.name.length;

    /* A program that merely walks every key is not given its secret names. Nor are masks lifted
     * for a glob that may spell one, since a wider glob is recorded in its place. */
    bool meets_masks =
        (wanted & PERMISSION_READ) && (is_name || !reach.probes) &&
        cover_may_reach_glob(actor->policy, actor->connection, target.name, target.channel);
    if (reach.within || meets_masks)
        wanted |= UNMASKING;
    struct rights own = rights_on_target(actor, study->command, &target);
    note(study, (struct need){is_name ? NEED_NAME : NEED_PATTERN, target.name, target.channel,
                              target.database, wanted & ~own.allowed});
}

/* A keyspace notification reaches only those who may view its key. */
static void note_notified_keys(const struct study *study, struct slice channel)
{
    if (!slice_starts_with(channel, SLICE("__key")) &&
        !slice_starts_with(channel, SLICE("__subkey")))
        return;
    struct slice kind = SLICE_ABSENT, number = SLICE_ABSENT;
    int64_t database;
    slice_split(&channel, '@', &kind);
    slice_split(&channel, '_', &number);
    bool by_key = slice_equal(kind, SLICE("__keyspace"));
    if ((by_key || slice_equal(kind, SLICE("__keyevent"))) && slice_to_integer(number, &database) &&
        database >= 0 && database <= INT_MAX && slice_starts_with(channel, SLICE("_:"))) {
        struct slice keys = by_key ? slice_after(channel, strlen("_:")) : SLICE("*");
        note_pattern(study, (struct target){.name = keys, .database = (int)database},
                     PERMISSION_VIEW);
    } else {
        note_connection(study,
                        PERMISSION_VIEW & ~rights_everywhere(&study->own, study->command).allowed);
    }
}

static void note_pattern_subscription(const struct study *study)
{
    for (size_t i = 1; i < study->command->argc; i++) {
        struct slice pattern = study->command->argv[i];
        note_pattern(
            study, (struct target){.name = pattern, .channel = true, .database = CURRENT_DATABASE},
            READING);
        note_notified_keys(study, pattern);
    }
}

static void note_listing(const struct study *study, bool channel)
{
    struct target names = {
        .name = listing_pattern(study->command), .channel = channel, .database = CURRENT_DATABASE};
    if (names.name.data) {
        note_pattern(study, names, PERMISSION_VIEW);
        return;
    }
    struct rights own = rights_somewhere(&study->own, study->command, channel, PERMISSION_VIEW);
    note_somewhere(study, channel, CURRENT_DATABASE, PERMISSION_VIEW & ~own.allowed);
}

/* ---- Scripts. They are learned as pinned, which needs no `destroy`. */

static bool may_run_unpinned(const struct actor *own)
{
    return own->user->upstream_login || rights_are_unrestricted(own);
}

/* Whether the user's own grants would run the script here with no pin. */
static bool runs_unpinned(const struct study *study, const struct rights *own)
{
    bool writes = study->command->traits & TRAIT_WRITE;
    return own->scripts_unpinned && may_run_unpinned(&study->own) &&
           !missing_from(study, own, writes ? DESTROYING : 0);
}

static bool runs_unpinned_on_all(const struct study *study)
{
    for (size_t i = 0; i < study->command->target_count; i++) {
        struct rights own =
            rights_on_target(&study->own, study->command, &study->command->targets[i]);
        if (!runs_unpinned(study, &own))
            return false;
    }
    return true;
}

static unsigned missing_for_script(const struct study *study, const struct rights *own)
{
    const struct facts *command = study->command;
    if (command->script_sha1[0])
        return own->script_pinned ? 0 : PERMISSION_SCRIPTS;
    if (!(command->traits & TRAIT_SCRIPT))
        return PERMISSION_SCRIPTS & ~own->allowed;
    return PERMISSION_SCRIPTS | NEED_UNPINNED |
           missing_from(study, own, command->traits & TRAIT_WRITE ? DESTROYING : 0);
}

static void note_keyless_script(const struct study *study)
{
    struct rights own = rights_somewhere(&study->own, study->command, false, ~0U);
    unsigned wanted = study->command->traits & TRAIT_WRITE ? PERMISSION_WRITE : 0;
    note_somewhere(study, false, CURRENT_DATABASE,
                   missing_from(study, &own, wanted) |
                       (runs_unpinned(study, &own) ? 0 : missing_for_script(study, &own)));
}

/* ---- Keys and channels that the command names. */

static unsigned missing_for_masks(const struct study *study, const struct target *target,
                                  const struct rights *own)
{
    bool reads = target->access & (ACCESS_READ | ACCESS_EXPOSE);
    bool overwrites = (target->access & ACCESS_OVERWRITE) && !own->may_overwrite_masked;
    unsigned missing = UNMASKING & ~own->allowed;
    if (!study->own.connection->has_masks || !missing || (!reads && !overwrites))
        return 0;

    struct cover cover;
    cover_find(&cover, study->context->actor, study->command, target);
    if (!cover.lifted || !cover_rules_reached(&cover, study->command))
        return 0;
    return reads ? missing : PERMISSION_WRITE | NEED_OVERWRITE;
}

static void note_targets(const struct study *study)
{
    const struct facts *command = study->command;
    bool lacks_script = (command->traits & TRAIT_SCRIPT) && !runs_unpinned_on_all(study);
    for (size_t i = 0; i < command->target_count; i++) {
        const struct target *target = &command->targets[i];
        struct rights own = rights_on_target(&study->own, command, target);
        unsigned wanted = decide_permissions_for(target->access);
        if (decide_destroys(study->own.connection, target) ||
            protection_applies(&study->own, target))
            wanted |= DESTROYING;
        unsigned missing = missing_from(study, &own, wanted) |
                           missing_for_masks(study, target, &own) |
                           (lacks_script ? missing_for_script(study, &own) : 0);
        note(study,
             (struct need){NEED_NAME, target->name, target->channel, target->database, missing});
        if (target->channel && command->kind == KIND_SUBSCRIBE)
            note_notified_keys(study, target->name);
    }
}

/* ---- What no narrowed grant can give. */

static unsigned missing_everywhere(const struct study *study)
{
    const struct facts *command = study->command;
    const struct actor *own = &study->own;
    unsigned traits = command->traits;
    bool function = (traits & TRAIT_SCRIPT) && !command->script_sha1[0];
    if (((traits & TRAIT_UNRESTRICTED) && !rights_are_unrestricted(own)) ||
        (function && !may_run_unpinned(own)))
        return UNMASKING | DESTROYING;
    if (!(traits & (TRAIT_ACCESS_TIME | TRAIT_BROADCAST)))
        return 0;

    unsigned wanted = PERMISSION_VIEW;
    if (traits & TRAIT_ACCESS_TIME)
        wanted = own->connection->has_masks ? UNMASKING : READING;
    else if (study->context->verdict->obligations.unmasked)
        wanted = UNMASKING; /* it is sent secret names */
    return wanted & ~rights_everywhere(own, command).allowed;
}

/* It needs all that its glob asks for, and then its batches' keys add nothing. */
static void note_selection(const struct study *study)
{
    struct target keys = {.name = selection_of(study->command).glob, .database = CURRENT_DATABASE};
    struct rights own = rights_on_target(&study->own, study->command, &keys);
    note_pattern(study, keys, PERMISSION_VIEW);
    note(study, (struct need){NEED_PATTERN, keys.name, false, keys.database,
                              missing_from(study, &own, DESTROYING)});
}

void decide_note_needs(const struct decision_context *context)
{
    const struct facts *command = context->command;
    unsigned traits = command->traits;
    struct study study = {.context = context, .command = command, .own = *context->actor};
    study.own.unobserved = true;
    study.wants_reason = study.own.connection->environment->mode == MODE_GUARDED &&
                         context->verdict->obligations.reason_source == REASON_STANDING;

    if (traits & TRAIT_REMOVES_MATCHES) {
        note_selection(&study);
        return;
    }
    note_connection(&study, missing_everywhere(&study));
    note_targets(&study);
    if (command->kind == KIND_SELECT) {
        if (!rights_reach_database(&study.own, command->database))
            note_somewhere(&study, false, command->database, PERMISSION_VIEW);
    } else if (traits & TRAIT_READS_CHANNELS) {
        note_pattern_subscription(&study);
    } else if (traits & (TRAIT_LISTS_KEYS | TRAIT_LISTS_CHANNELS)) {
        note_listing(&study, traits & TRAIT_LISTS_CHANNELS);
    } else if (traits & TRAIT_STAGES_WRITE) {
        struct rights own = rights_somewhere(&study.own, command, false, PERMISSION_WRITE);
        note_somewhere(&study, false, CURRENT_DATABASE, PERMISSION_WRITE & ~own.allowed);
    } else if (command->target_count == 0 && (traits & (TRAIT_SCRIPT | TRAIT_SCRIPT_CACHE))) {
        note_keyless_script(&study);
    } else if (command->target_count == 0 && !(traits & TRAITS_OF_PERMISSION)) {
        note_listing(&study, false);
    }
}
