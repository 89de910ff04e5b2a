/* The `roles` section, and its grants. */
#include <ctype.h>
#include <limits.h>
#include <string.h>

#include "policy/base/text.h"
#include "policy/command/describe.h"
#include "policy/file/section/section.h"
#include "policy/file/suggestion.h"
#include "policy/free_text.h"

enum {
    SHA1_DIGITS = 40
};

static void read_permissions(struct loader *loader, const struct node *map, struct grant *grant)
{
    const struct node *deny = document_get(map, "deny");
    const struct node *list = deny ? deny : document_get(map, "allow");
    walk_exclusive(loader, map, "allow", "deny");
    if (!list)
        loader_fail(loader, map->place, "this grant has no permissions; add 'allow' or 'deny'");
    grant->deny = deny != NULL;
    for (const struct node *item = walk_filled_list(loader, list).first; item; item = item->next)
        grant->permissions |= 1U << value_keyword(loader, item, PERMISSION_NAMES, 0);
}

static void read_databases(struct loader *loader, const struct node *list, struct grant *grant)
{
    struct items items = walk_filled_list(loader, list);
    int *databases = loader_allocate(loader, items.count, sizeof *databases);
    for (const struct node *item = items.first; item; item = item->next)
        databases[grant->database_count++] =
            (int)value_number(loader, item, (struct range){.most = INT_MAX});
    grant->databases = databases;
}

/* One command of a module, such as JSON.GET, or a family of them: JSON.* */
static bool is_module_command(const char *name)
{
    const char *dot = strchr(name, '.');
    const char *rest = name + strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-");
    return dot && dot > name && dot[1] &&
           (*rest == '\0' || (strcmp(rest, "*") == 0 && rest[-1] == '.'));
}

static const char *read_command(struct loader *loader, const struct node *node)
{
    char *name = loader_copy(loader, slice_of(node->text));
    for (char *at = name; *at; at++)
        *at = (char)(*at == '|' ? ' ' : toupper((unsigned char)*at));
    if (command_is_known(name) || is_module_command(name))
        return name;

    struct suggestion suggestion = {.word = slice_of(name)};
    for (size_t i = 0; command_name_at(i); i++)
        suggestion_offer(&suggestion, command_name_at(i));
    loader_fail(
        loader, node->place, "unknown command '%s'; %s", text_excerpt(slice_of(node->text)).text,
        suggestion_advice(&suggestion, "write it like xadd, xgroup|create, json.get or json.*"));
    return name;
}

static const char *read_sha1(struct loader *loader, const struct node *node)
{
    char *digest = loader_copy(loader, slice_of(node->text));
    size_t length = 0;
    for (; isxdigit((unsigned char)digest[length]); length++)
        digest[length] = (char)tolower((unsigned char)digest[length]);
    if (length != SHA1_DIGITS || digest[length] != '\0')
        loader_fail(loader, node->place,
                    "a script's SHA1 is %d hexadecimal digits; use what SCRIPT LOAD returns",
                    SHA1_DIGITS);
    return digest;
}

static struct string_list read_strings(struct loader *loader, const struct node *list,
                                       const char *(*read)(struct loader *, const struct node *))
{
    struct items items = walk_filled_list(loader, list);
    struct string_list strings = {loader_allocate(loader, items.count, sizeof(char *)), 0};
    for (const struct node *item = items.first; walk_expect(loader, item, NODE_TEXT);
         item = item->next)
        strings.items[strings.count++] = read(loader, item);
    return strings;
}

static void read_allow_settings(struct loader *loader, const struct node *map, struct grant *grant)
{
    const struct node *reason = document_get(map, "standing_reason");
    const struct node *pins = document_get(map, "scripts_sha1");
    const struct node *overwrite = document_get(map, "overwrite_masked");
    const struct node *any = reason ? reason : pins ? pins : overwrite;
    if (grant->deny && any)
        loader_fail(loader, any->key->place, "'%s' means nothing in a deny; move it to an allow",
                    any->key->text);

    grant->standing_reason = value_text(loader, reason);
    if (reason && grant->standing_reason && !reason_is_valid(slice_of(grant->standing_reason)))
        loader_fail(loader, reason->place,
                    "the standing reason is blank or over %d bytes; say briefly what the service "
                    "does",
                    MAX_REASON_LENGTH);
    if (grant->standing_reason)
        free_text_redact((char *)grant->standing_reason, strlen(grant->standing_reason));
    grant->scripts_sha1 = read_strings(loader, pins, read_sha1);
    if (pins && !(grant->permissions & PERMISSION_SCRIPTS))
        loader_fail(loader, pins->key->place,
                    "'scripts_sha1' pins nothing here; put it in the grant that allows 'scripts'");
    grant->overwrite_masked = value_flag(loader, overwrite);
}

static void read_grant(struct loader *loader, const struct node *map, struct grant *grant)
{
    static const struct setting settings[] = {{"allow", SETTING_OPTIONAL},
                                              {"deny", SETTING_OPTIONAL},
                                              {"environments", SETTING_OPTIONAL},
                                              {"connections", SETTING_OPTIONAL},
                                              {"databases", SETTING_OPTIONAL},
                                              {"keys", SETTING_OPTIONAL},
                                              {"channels", SETTING_OPTIONAL},
                                              {"commands", SETTING_OPTIONAL},
                                              {"until", SETTING_OPTIONAL},
                                              {"standing_reason", SETTING_OPTIONAL},
                                              {"scripts_sha1", SETTING_OPTIONAL},
                                              {"overwrite_masked", SETTING_OPTIONAL},
                                              {0}};
    if (!walk_settings(loader, map, settings))
        return;
    grant->line = map->place.line;
    read_permissions(loader, map, grant);
    grant->on_connection = scope_read_connections(loader, map);
    read_databases(loader, document_get(map, "databases"), grant);
    grant->keys = scope_read_setting(loader, map, "keys", 0);
    grant->channels = scope_read_setting(loader, map, "channels", 0);
    grant->commands = read_strings(loader, document_get(map, "commands"), read_command);
    grant->until = value_time(loader, document_get(map, "until"));
    read_allow_settings(loader, map, grant);
}

static struct grant_list new_grant_list(struct loader *loader, size_t room)
{
    return (struct grant_list){loader_allocate(loader, room, sizeof(struct grant *)), 0};
}

static void add_grant(struct role *role, const struct grant *grant)
{
    role->grants.items[role->grants.count++] = grant;
    if (grant->keys.count == 0 && grant->channels.count == 0)
        role->whole.items[role->whole.count++] = grant;
    if (grant->deny)
        role->denies.items[role->denies.count++] = grant;
    scope_index(role->by_key, &grant->keys, grant);
    scope_index(role->by_channel, &grant->channels, grant);
}

static void read_budgets(struct loader *loader, const struct node *list, struct role *role)
{
    static const struct setting settings[] = {
        {"of", SETTING_REQUIRED}, {"max", SETTING_REQUIRED}, {"per", SETTING_REQUIRED}, {0}};
    for (const struct node *map = walk_list(loader, list).first;
         walk_settings(loader, map, settings); map = map->next) {
        struct budget budget = {.role = role, .line = map->place.line};
        budget.kind =
            (enum budget_kind)value_keyword(loader, document_get(map, "of"), BUDGET_NAMES, 0);
        budget.max = (int64_t)value_number(loader, document_get(map, "max"),
                                           (struct range){0, MAX_BUDGET, 0});
        budget.per_s =
            (int64_t)value_milliseconds(loader, document_get(map, "per"),
                                        (struct range){1000, MAX_BUDGET_SECONDS * 1000, 0}) /
            1000;
        if (role->budgeted & 1U << budget.kind)
            loader_fail(loader, map->place,
                        "role '%s' already has a budget of '%s', on line %zu; keep one of the two",
                        role->name, BUDGET_NAMES[budget.kind], role->budgets[budget.kind].line);
        role->budgets[budget.kind] = budget;
        role->budgeted |= 1U << budget.kind;
        loader->policy->budget_count++;
    }
}

static void read_role(struct loader *loader, const struct node *map, struct role *role)
{
    static const struct setting settings[] = {{"grants", SETTING_REQUIRED},
                                              {"may_request", SETTING_OPTIONAL},
                                              {"budgets", SETTING_OPTIONAL},
                                              {0}};
    role->name = walk_define(loader, &loader->roles, map->key, "role", role);
    walk_settings(loader, map, settings);
    read_budgets(loader, document_get(map, "budgets"), role);

    struct items items = walk_list(loader, document_get(map, "grants"));
    role->grants = new_grant_list(loader, items.count);
    role->whole = new_grant_list(loader, items.count);
    role->denies = new_grant_list(loader, items.count);
    role->by_key = loader_new_index(loader);
    role->by_channel = loader_new_index(loader);
    for (const struct node *item = items.first; item && !loader->failed; item = item->next) {
        struct grant *grant = loader_allocate(loader, 1, sizeof *grant);
        grant->role = role;
        read_grant(loader, item, grant);
        add_grant(role, grant);
    }
}

static void read_may_request(struct loader *loader, const struct node *list, struct role *role)
{
    static const struct setting settings[] = {
        {"role", SETTING_REQUIRED}, {"max", SETTING_REQUIRED}, {"approval", SETTING_OPTIONAL}, {0}};
    struct items items = walk_list(loader, list);
    struct requestable *terms = loader_allocate(loader, items.count, sizeof *terms);
    role->may_request = terms;
    role->may_request_count = items.count;
    for (const struct node *map = items.first; walk_settings(loader, map, settings);
         map = map->next, terms++) {
        const struct node *approval = document_get(map, "approval");
        terms->line = map->place.line;
        terms->role = walk_refer(loader, &loader->roles, document_get(map, "role"), "role");
        terms->max_ms = (int64_t)value_milliseconds(loader, document_get(map, "max"),
                                                    (struct range){1000, MAX_GRANTED_MS, 0});
        terms->needs_approval = !approval || value_flag(loader, approval);
        if (terms->role == role)
            loader_fail(loader, map->place,
                        "whoever has '%s' need not ask for it; name another role", role->name);
    }
}

void roles_read(struct loader *loader, const struct node *section)
{
    struct items items = walk_named(loader, section);
    struct role *roles = loader_allocate(loader, items.count, sizeof *roles), *role = roles;
    loader->policy->roles = roles;
    loader->policy->role_count = items.count;
    for (const struct node *map = items.first; map && !loader->failed; map = map->next, role++)
        read_role(loader, map, role);
    /* Now that all are known, since a role may name a later one. */
    role = roles;
    for (const struct node *map = items.first; map && !loader->failed; map = map->next)
        read_may_request(loader, document_get(map, "may_request"), role++);
}
