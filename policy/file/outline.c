#include "policy/file/outline.h"

#include <ctype.h>

#include "policy/base/yaml_text.h"
#include "policy/free_text.h"

#define HIDDEN "hidden"
#define BLANKS " \t\r\n"

enum {
    LONGEST_SHORT_LIST = 8,
    LONGEST_SIMPLE_KEY = 128, /* YAML allows 1024 characters, and an escape takes 6 */
};

static bool key_is_one_of(const struct node *node, const char *const *words)
{
    while (*words && strcasecmp(node->key->text, *words) != 0)
        words++;
    return *words != NULL;
}

static bool is_section_of_names(const struct node *section)
{
    static const char *const keys[] = {"environments", "connections", "roles", "users",
                                       "sso",          "notify",      NULL};
    return section->kind == NODE_MAP && key_is_one_of(section, keys);
}

static bool is_setting_of_names(const struct node *setting)
{
    static const char *const keys[] = {"groups", "subjects", "require", NULL};
    return key_is_one_of(setting, keys);
}

/* By its name, so that a setting is safe from the day that it is added. */
static bool is_secret(const struct node *setting)
{
    const char *key = setting->key->text;
    const char *ending = strrchr(key, '_');
    if (strcasecmp(key, "secret_names") == 0)
        return false; /* patterns, which say what is kept secret */
    if (ending && (strcasecmp(ending, "_file") == 0 || strcasecmp(ending, "_env") == 0))
        return false;
    return strcasestr(key, "password") || strcasestr(key, "secret") || strcasestr(key, "token");
}

/* These say what is matched, so to hide a part of one would hide a change of access. */
static bool is_pattern(const struct node *node)
{
    static const char *const keys[] = {"keys",      "channels",    "fields",       "except_fields",
                                       "regex",     "paths",       "streams",      "reason_pattern",
                                       "protected", "certificate", "secret_names", NULL};
    return key_is_one_of(node, keys);
}

static void append_text(struct buffer *out, const char *text)
{
    bool plain =
        (isalnum((unsigned char)text[0]) || text[0] == '/') && strcasecmp(text, "null") != 0;
    for (const char *at = text; *at && plain; at++)
        plain = isalnum((unsigned char)*at) || strchr("_./-", *at);
    if (plain)
        buffer_append_text(out, text);
    else
        yaml_append_string(out, slice_of(text));
}

/* A URL can carry a secret before its host and in its query. */
static void append_without_secrets(struct buffer *out, const struct node *node)
{
    const char *text = node->text;
    struct buffer bare = {0};
    for (const char *mark; (mark = strstr(text, "://"));) {
        const char *rest = mark + strlen("://");
        const char *end = rest + strcspn(rest, BLANKS);
        const char *at_sign = memrchr(rest, '@', (size_t)(end - rest));
        buffer_append(&bare, (struct slice){text, (size_t)(rest - text)});
        const char *query = rest + strcspn(rest, "?#" BLANKS);
        if (at_sign) {
            buffer_append_text(&bare, HIDDEN);
            rest = at_sign;
        }
        if (rest < query)
            buffer_append(&bare, (struct slice){rest, (size_t)(query - rest)});
        if (query < end)
            buffer_append_text(&bare, "?" HIDDEN);
        text = end;
    }
    buffer_append_text(&bare, text);
    if (strcasecmp(node->key->text, "standing_reason") == 0)
        free_text_redact(bare.data, buffer_length(&bare));
    append_text(out, buffer_string(&bare));
    buffer_free(&bare);
}

/* A setting may be written in any letter case, and a name may not. */
static void append_key(struct buffer *out, const struct node *node, bool is_name)
{
    size_t start = buffer_length(out);
    append_text(out, node->key->text);
    for (size_t i = out->start + start; !is_name && i < out->end; i++)
        out->data[i] = (char)tolower((unsigned char)out->data[i]);
    buffer_append_byte(out, ':');
}

static void append_flow(struct buffer *out, const struct node *node, bool secret)
{
    if (node->kind == NODE_NULL) {
        buffer_append_text(out, "null");
    } else if (node->kind == NODE_TEXT) {
        if (secret)
            buffer_append_text(out, HIDDEN);
        else if (is_pattern(node))
            append_text(out, node->text);
        else
            append_without_secrets(out, node);
    } else {
        bool is_map = node->kind == NODE_MAP;
        bool has_names = is_setting_of_names(node);
        buffer_append_byte(out, is_map ? '{' : '[');
        for (const struct node *item = node->first; item; item = item->next) {
            if (is_map) {
                buffer_append_text(out, strlen(item->key->text) > LONGEST_SIMPLE_KEY ? "? " : "");
                append_key(out, item, has_names);
                buffer_append_byte(out, ' ');
            }
            append_flow(out, item, secret || (is_map && !has_names && is_secret(item)));
            buffer_append_text(out, item->next ? ", " : "");
        }
        buffer_append_byte(out, is_map ? '}' : ']');
    }
}

void outline_append_value(struct buffer *out, const struct node *node)
{
    append_flow(out, node, false);
}

/* A line for each grant, and for each item of a long list, keeps diffs small. */
static void append_setting(struct buffer *out, const struct node *setting, int indent, bool secret)
{
    append_key(out, setting, false);
    if (setting->kind != NODE_LIST || setting->count == 0 ||
        (setting->count <= LONGEST_SHORT_LIST && setting->first->kind != NODE_MAP)) {
        buffer_append_byte(out, ' ');
        append_flow(out, setting, secret);
    } else {
        for (const struct node *item = setting->first; item; item = item->next) {
            buffer_format(out, "\n%*s- ", indent + 2, "");
            append_flow(out, item, secret);
        }
    }
    buffer_append_byte(out, '\n');
}

/* The first line's indentation is the caller's to write. Any part of a notify target's URL can be
 * its credential, so `hides_url` hides the whole. */
static void append_entry(struct buffer *out, const struct node *entry, int indent, bool hides_url)
{
    if (entry->kind != NODE_MAP || entry->count == 0) {
        outline_append_value(out, entry);
        buffer_append_byte(out, '\n');
        return;
    }
    for (const struct node *setting = entry->first; setting; setting = setting->next) {
        bool is_url = strcasecmp(setting->key->text, "url") == 0;
        append_setting(out, setting, indent, is_secret(setting) || (hides_url && is_url));
        buffer_format(out, "%*s", setting->next ? indent : 0, "");
    }
}

void outline_append_entry(struct buffer *out, const struct node *entry)
{
    append_entry(out, entry, 0, false);
}

struct items outline_items(const struct node *node)
{
    if (node && node->kind == NODE_LIST)
        return (struct items){node->first, node->count};
    return (struct items){node, node != NULL};
}

static void append_section(struct buffer *out, const struct node *section)
{
    if (section->count == 0) {
        append_setting(out, section, 0, is_secret(section));
        return;
    }
    append_key(out, section, false);
    buffer_append_byte(out, '\n');
    if (strcasecmp(section->key->text, "masks") == 0) {
        for (struct items masks = outline_items(section); masks.count > 0;
             masks.count--, masks.first = masks.first->next) {
            buffer_append_text(out, "  - ");
            append_entry(out, masks.first, 4, false);
        }
    } else if (is_section_of_names(section)) {
        for (const struct node *entry = section->first; entry; entry = entry->next) {
            buffer_append_text(out, "  ");
            append_key(out, entry, true);
            buffer_append_text(out, "\n    ");
            append_entry(out, entry, 4, strcasecmp(section->key->text, "notify") == 0);
        }
    } else {
        buffer_append_text(out, "  ");
        append_entry(out, section, 2, false);
    }
}

void outline_write(struct buffer *out, const struct node *root)
{
    for (const struct node *section = root->first; section; section = section->next) {
        if (strcasecmp(section->key->text, "tests") != 0)
            append_section(out, section);
    }
}

static void index_section(struct outline *outline, const struct node *section)
{
    bool is_masks = strcmp(section->key->text, "masks") == 0;
    if (!is_masks && !is_section_of_names(section)) {
        map_put(&outline->entries, slice_of(section->key->text), (void *)section);
        return;
    }
    struct buffer name = {0};
    for (const struct node *entry = section->first; entry; entry = entry->next) {
        const struct node *own = is_masks ? document_get(entry, "name") : entry->key;
        buffer_truncate(&name, 0);
        buffer_format(&name, "%s.%s", section->key->text, own ? own->text : "");
        map_put(&outline->entries, buffer_slice(&name), (void *)entry);
    }
    buffer_free(&name);
}

bool outline_read(struct outline *outline, struct slice text)
{
    *outline = (struct outline){0};
    if (text.length == 0)
        return true;
    outline->storage = storage_new();
    struct loader loader = {.policy = &(struct policy){.path = "the outline"},
                            .scratch = outline->storage,
                            .error = &(struct error){""}};
    const struct node *root = document_parse(&loader, text);
    if (!root || root->kind != NODE_MAP) {
        outline_free(outline);
        return false;
    }
    for (const struct node *section = root->first; section; section = section->next)
        index_section(outline, section);
    return true;
}

void outline_free(struct outline *outline)
{
    map_clear(&outline->entries, NULL);
    if (outline->storage)
        storage_free(outline->storage);
    *outline = (struct outline){0};
}
