#include "policy/decide/cover.h"

#include "policy/decide/saved_mask.h"

/* The most of a command's new values that the event loop searches for a saved mask, and the room
 * for what they decode to. */
#define MAX_SEARCHED_WRITE MIB
#define WRITE_DECODING_ROOM (8 * KIB)

#define MAX_COMPARED_GLOB 256 /* a client's glob is compiled for each pattern of each rule */

struct search {
    struct mask_set *set;
    const struct connection *connection;
};

/* A failed match masks too, so `match` makes no difference. */
static void add_rule(void *context, const void *found, enum match match)
{
    (void)match;
    const struct search *search = context;
    const struct mask_rule *rule = found;
    struct mask_set *set = search->set;
    if (!rule->on_connection[search->connection->index])
        return;

    size_t place = set->count; /* rules mostly come in the file's order */
    while (place > 0 && set->rules[place - 1] > rule)
        place--;
    if (place > 0 && set->rules[place - 1] == rule)
        return;
    if (set->count == MASK_SET_CAPACITY) {
        set->overflowed = true;
        return;
    }
    for (size_t i = set->count++; i > place; i--)
        set->rules[i] = set->rules[i - 1];
    set->rules[place] = rule;
}

static bool could_test_guesses(const struct actor *actor, const struct mask_rule *rule)
{
    if (actor->user->observation)
        return true; /* it may write anywhere, or once could */
    for (size_t i = 0; i < rule->writer_count; i++) {
        if (rights_include_grant(actor, rule->writers[i]))
            return true;
    }
    return false;
}

static bool may_lift(const struct actor *actor, const struct rights *rights)
{
    return !actor->lapsed && !rights_missing(rights, PERMISSION_READ | PERMISSION_UNMASKED);
}

bool cover_is_lifted(const struct actor *actor, const struct facts *command,
                     const struct rights *rights)
{
    return may_lift(actor, rights) && !rights_lack_reason(actor, command);
}

/* Returns whether there are any. */
static bool find_rules(struct cover *cover, const struct actor *actor, const struct target *target)
{
    const struct policy *policy = actor->policy;
    struct mask_set *set = &cover->set;
    set->settings = &policy->masking;
    set->count = 0;
    set->redact_instead = 0;
    set->overflowed = false;
    set->meter = actor->meter;
    cover->lifted = cover->reason_lifts = false;

    if (actor->connection->has_masks)
        pattern_index_visit(target->channel ? policy->masks_by_channel : policy->masks_by_key,
                            target->name, add_rule, &(struct search){set, actor->connection});
    return set->count > 0;
}

static void apply_rights(struct cover *cover, const struct actor *actor,
                         const struct facts *command, const struct rights *rights)
{
    struct mask_set *set = &cover->set;
    cover->lifted = cover_is_lifted(actor, command, rights);
    cover->reason_lifts = may_lift(actor, rights) && !cover->lifted;
    for (size_t i = 0; i < set->count; i++) {
        if (set->rules[i]->method == MASK_HASH && could_test_guesses(actor, set->rules[i]))
            set->redact_instead |= UINT64_C(1) << i;
    }
}

void cover_find_with(struct cover *cover, const struct actor *actor, const struct facts *command,
                     const struct target *target, const struct rights *rights)
{
    if (find_rules(cover, actor, target))
        apply_rights(cover, actor, command, rights);
}

void cover_find(struct cover *cover, const struct actor *actor, const struct facts *command,
                const struct target *target)
{
    if (!find_rules(cover, actor, target))
        return;
    struct rights rights = rights_on_target(actor, command, target);
    apply_rights(cover, actor, command, &rights);
}

/* The rules on one field that concern the command. One that only searches inside the field leaves
 * its length alone, and any new value in which no mask is saved. */
static uint64_t rules_on_field(const struct cover *cover, const struct facts *command, size_t index,
                               struct mask_meter *meter, size_t *searched)
{
    const struct mask_set *set = &cover->set;
    uint64_t touching = mask_rules_touching(set, command->argv[index]), nested = 0, detecting = 0;
    unsigned access = command->targets->access;
    if (set->overflowed || ((access & ACCESS_READ) && !(access & ACCESS_EXPOSE)))
        return touching;
    for (uint64_t rest = touching; rest; rest &= rest - 1) {
        const struct mask_rule *rule = set->rules[__builtin_ctzll(rest)];
        nested |= rule->in_other_fields ? rest & -rest : 0;
        detecting |= rule->detector_count > 0 && rule->path_count == 0 ? rest & -rest : 0;
    }
    if (!(access & ACCESS_OVERWRITE) || cover->lifted)
        return touching & ~nested;

    uint64_t searching = nested | detecting;
    if (touching != searching || !touching || command->fields.step != 2)
        return touching;
    struct slice value = command->argv[index + 1];
    *searched += value.length;
    return *searched > MAX_SEARCHED_WRITE ? touching
                                          : saved_mask_rules(set, searching, value, meter);
}

uint64_t cover_rules_reached(const struct cover *cover, const struct facts *command)
{
    const struct argument_span *fields = &command->fields;
    if (cover->set.count == 0)
        return 0;
    if (fields->count == 0)
        return mask_rules_touching(&cover->set, SLICE_ABSENT);

    uint64_t reached = 0;
    struct mask_meter meter = {.room = WRITE_DECODING_ROOM};
    for (size_t i = 0, searched = 0; i < fields->count; i++)
        reached |=
            rules_on_field(cover, command, fields->first + i * fields->step, &meter, &searched);
    return reached;
}

bool cover_may_reach_glob(const struct policy *policy, const struct connection *connection,
                          struct slice glob, bool of_channels)
{
    for (size_t i = 0; i < policy->mask_count; i++) {
        const struct mask_rule *rule = &policy->masks[i];
        const struct pattern_list *names = of_channels ? &rule->channels : &rule->keys;
        for (size_t j = 0; rule->on_connection[connection->index] && j < names->count; j++) {
            if (glob.length > MAX_COMPARED_GLOB || pattern_may_overlap_glob(names->items[j], glob))
                return true;
        }
    }
    return false;
}

void cover_name_rules(struct slice_list *names, const struct cover *cover, uint64_t bits)
{
    for (; bits != 0; bits &= bits - 1) {
        const char *name = cover->set.rules[__builtin_ctzll(bits)]->name;
        size_t i = 0;
        while (i < names->count && slice_list_items(names)[i].data != name)
            i++;
        if (i == names->count)
            slice_list_add(names, slice_of(name));
    }
}

void cover_name_every_rule(struct slice_list *names, const struct actor *actor)
{
    const struct policy *policy = actor->policy;
    slice_list_free(names);
    for (size_t i = 0; i < policy->mask_count; i++) {
        if (policy->masks[i].on_connection[actor->connection->index])
            slice_list_add(names, slice_of(policy->masks[i].name));
    }
}
