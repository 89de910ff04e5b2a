#include "proxy/impact/growth.h"

#include <jansson.h>

#include "proxy/impact/tally.h"

static json_t *load(struct slice preview)
{
    return json_loadb(preview.data, preview.length, 0, NULL);
}

static int64_t count_of(const json_t *object, const char *member)
{
    return json_integer_value(json_object_get(object, member));
}

static int64_t most_after(int64_t count)
{
    return count + count / 10;
}

static bool has_grown(const json_t *before, const json_t *now, const char *member)
{
    return count_of(now, member) > most_after(count_of(before, member));
}

static bool counts_have_grown(const json_t *before, const json_t *now)
{
    /* A stream that goes takes its pending entries along, so only its entries count. */
    return has_grown(before, now, "removed") || has_grown(before, now, "keys") ||
           has_grown(before, now, "redelivered") || has_grown(before, now, "skipped") ||
           (count_of(now, "removed") == 0 && has_grown(before, now, "pending_untracked"));
}

static bool loses_work(const json_t *group)
{
    return count_of(group, "pending_lost") > 0 || count_of(group, "undelivered_lost") > 0;
}

static bool have_same(const json_t *one, const json_t *other, const char *member)
{
    const json_t *ours = json_object_get(one, member), *theirs = json_object_get(other, member);
    return ours == theirs || json_equal(ours, theirs);
}

static bool was_spared(const json_t *before, const json_t *group)
{
    size_t index;
    json_t *earlier;
    json_array_foreach (json_object_get(before, "groups"), index, earlier) {
        if (have_same(earlier, group, "name") && have_same(earlier, group, "key") &&
            loses_work(earlier))
            return false;
    }
    return true;
}

static bool reaches_new_group(const json_t *before, const json_t *now)
{
    size_t index;
    json_t *group;
    json_array_foreach (json_object_get(now, "groups"), index, group) {
        if (loses_work(group) && was_spared(before, group))
            return true;
    }
    return false;
}

static bool reaches_new_type(const json_t *before, const json_t *now)
{
    const char *type;
    json_t *keys;
    json_object_foreach (json_object_get(now, "types"), type, keys) {
        if (!json_object_get(json_object_get(before, "types"), type))
            return true;
    }
    return false;
}

enum growth growth_between(struct slice before_json, struct slice now_json)
{
    json_t *before = load(before_json), *now = load(now_json);
    enum growth growth = !now || counts_have_grown(before, now) ? GROWTH_OVER_A_TENTH
                         : reaches_new_group(before, now)       ? GROWTH_REACHES_GROUP
                         : reaches_new_type(before, now)        ? GROWTH_REACHES_TYPE
                                                                : GROWTH_TOLERATED;
    json_decref(before);
    json_decref(now);
    return growth;
}

static int append_bytes(const char *bytes, size_t length, void *out)
{
    buffer_append(out, (struct slice){bytes, length});
    return 0;
}

static void sum_groups(json_t *preview, const char *member)
{
    int64_t sum = 0;
    size_t index;
    json_t *group;
    json_array_foreach (json_object_get(preview, "groups"), index, group)
        sum += count_of(group, member);
    if (sum > 0)
        json_object_set_new(preview, member, json_integer(sum));
}

void growth_append_counts(struct buffer *out, struct slice preview)
{
    json_t *object = preview.data ? load(preview) : NULL;
    if (!object)
        return;
    sum_groups(object, "pending_lost");
    sum_groups(object, "undelivered_lost");
    json_object_del(object, "groups");
    json_object_del(object, "names");
    json_dump_callback(object, append_bytes, out, JSON_COMPACT | JSON_ENSURE_ASCII);
    json_decref(object);
}

int64_t growth_read_count(struct slice preview, const char *member)
{
    json_t *object = load(preview);
    int64_t count = count_of(object, member);
    json_decref(object);
    return count;
}

bool growth_knows_types(struct slice preview)
{
    json_t *object = preview.data ? load(preview) : NULL;
    bool knows = object && count_of(json_object_get(object, "types"), UNKNOWN_TYPE) == 0;
    json_decref(object);
    return knows;
}

int64_t growth_most_keys(struct slice preview)
{
    return most_after(growth_read_count(preview, "keys"));
}
