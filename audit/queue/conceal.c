#include "audit/queue/conceal.h"

#include <string.h>

#include "policy/base/text.h"
#include "policy/secret_name.h"

#define GROUP_NAME "\"name\":\""

enum content {
    NAMES,  /* replaced even if they look like pseudonyms, or one key could pass for another */
    LISTED, /* names, or the pseudonyms that an approval lists for them */
    WORDS,  /* names, parts of names, globs and pseudonyms */
    SHAPES, /* of hash fields */
};

static bool has_secret_name(const struct connection *connection, struct audit_list names)
{
    for (size_t i = 0; i < names.count; i++) {
        if (secret_name_is_in(connection, names.items[i]))
            return true;
    }
    return false;
}

static void conceal_list(const struct connection *connection, struct audit_list *list,
                         struct slice_list *copies, enum content content)
{
    if (list->count == 0 || (content == NAMES && !has_secret_name(connection, *list)))
        return;
    struct buffer text = {0};
    for (size_t i = 0; i < list->count; i++) {
        buffer_truncate(&text, 0);
        if (content == LISTED && secret_name_is_pseudonym(connection, list->items[i]))
            buffer_append(&text, list->items[i]);
        else if (content == NAMES || content == LISTED)
            secret_name_append(&text, connection, list->items[i]);
        else if (content == SHAPES)
            secret_name_append_field(&text, connection, list->items[i]);
        else
            secret_name_append_word(&text, connection, list->items[i],
                                    i > 0 && slice_is(list->items[i - 1], "PREFIX"));
        slice_list_add(copies, slice_copy(buffer_length(&text) ? buffer_slice(&text) : SLICE("")));
    }
    buffer_free(&text);
    *list = (struct audit_list){slice_list_items(copies), copies->count};
}

/* The only names in an effect are those of groups, which a program may name after its keys. */
static void conceal_effect(struct buffer *out, const struct connection *connection,
                           struct slice json)
{
    struct buffer word = {0};
    for (const char *member;
         (member = memmem(json.data, json.length, GROUP_NAME, strlen(GROUP_NAME)));) {
        size_t start = (size_t)(member - json.data) + strlen(GROUP_NAME), end = start;
        while (end < json.length && json.data[end] != '"')
            end += json.data[end] == '\\' ? 2 : 1;
        struct slice name = slice_after(slice_first(json, end), start);
        buffer_truncate(&word, 0);
        secret_name_append_word(&word, connection, name, false);
        if (slice_equal(buffer_slice(&word), name)) {
            buffer_append(out, slice_first(json, end + 1));
        } else {
            buffer_append(out, slice_first(json, start - 1));
            text_append_json(out, buffer_slice(&word));
        }
        json = slice_after(json, end + 1);
    }
    buffer_append(out, json);
    buffer_free(&word);
}

static void conceal_kind(struct audit_record *record, struct audit_kind *kind)
{
    *kind = *record->kind;
    kind->keys = kind->channels = (struct shape_set){0};
    shape_set_add_names(&kind->keys, record->keys.items, record->keys.count);
    shape_set_add_names(&kind->channels, record->channels.items, record->channels.count);
    if (kind->script.data)
        kind->script = record->args.items[0];
    record->kind = kind;
}

void conceal_record(struct audit_record *record, struct concealment *concealment)
{
    const struct connection *connection = record->origin;
    if (!connection || !connection_has_secret_names(connection))
        return;

    struct audit_list known = record->keys.count > 0 ? record->keys : record->channels;
    secret_name_append_text(&concealment->reason, connection, record->reason, known.items,
                            known.count);
    record->reason = buffer_slice(&concealment->reason);

    /* An approval holds pseudonyms already, unless it is older than the setting. */
    enum content names = record->event == EVENT_APPROVAL ? LISTED : NAMES;
    conceal_list(connection, &record->keys, &concealment->keys, names);
    conceal_list(connection, &record->channels, &concealment->channels, names);
    if (!record->has_plain_args)
        conceal_list(connection, &record->args, &concealment->args, WORDS);
    conceal_list(connection, &record->fields, &concealment->fields, SHAPES);
    if (record->effect.length > 0) {
        conceal_effect(&concealment->effect, connection, record->effect);
        record->effect = buffer_slice(&concealment->effect);
    }
    if (record->kind &&
        (concealment->keys.count + concealment->channels.count > 0 || record->kind->script.data))
        conceal_kind(record, &concealment->kind);
}

void concealment_free(struct concealment *concealment)
{
    slice_list_free_copies(&concealment->keys);
    slice_list_free_copies(&concealment->channels);
    slice_list_free_copies(&concealment->args);
    slice_list_free_copies(&concealment->fields);
    buffer_free(&concealment->reason);
    buffer_free(&concealment->effect);
    shape_set_free(&concealment->kind.keys);
    shape_set_free(&concealment->kind.channels);
}
