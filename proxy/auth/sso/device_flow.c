#include <unistd.h>

#include "policy/base/text.h"
#include "proxy/auth/sso/oauth.h"
#include "proxy/net/loop.h"

enum {
    DEFAULT_INTERVAL_S = 5, /* RFC 8628, section 3.2 */
    SLOW_DOWN_S = 5,        /* section 3.5 */
    MAX_WAIT_S = 30 * 60,
    MAX_FAILED_POLLS = 3, /* in a row */
};

static const char ENDPOINT[] = "device_authorization_endpoint";

bool device_flow_is_offered(const struct oauth_client *client)
{
    return oauth_text(client->discovery, ENDPOINT) != NULL;
}

/* RFC 8628 has no PKCE, but Keycloak can require it here too. Other providers ignore it. */
static json_t *request_codes(struct oauth_client *client, const char *verifier, struct error *error)
{
    struct pkce_text challenge = pkce_digest(slice_of(verifier));
    json_t *codes = NULL;
    for (bool without_groups = false;; without_groups = true) {
        struct buffer scope = {0};
        scope_append(&scope, client, without_groups);
        bool may_narrow = !client->scope && text_has_part(buffer_slice(&scope), ' ', "groups");
        const struct http_field form[] = {
            {"scope", buffer_string(&scope)},  {"audience", client->audience},
            {"resource", client->resource},    {"code_challenge", challenge.text},
            {"code_challenge_method", "S256"},
        };
        enum oauth_outcome outcome =
            oauth_post(client, ENDPOINT, form, COUNT_OF(form), &codes, error);
        buffer_free(&scope);
        if (outcome != OAUTH_BAD_SCOPE || !may_narrow)
            return codes;
    }
}

static bool show_codes(const json_t *codes, const struct warner *user, struct error *error)
{
    const char *code = oauth_text(codes, "user_code");
    const char *page = oauth_text(codes, "verification_uri");
    if (!page)
        page = oauth_text(codes, "verification_url"); /* Google's name for it */
    if (!code || !page || !oauth_text(codes, "device_code"))
        return error_set(error, "the provider's answer lacks a code or the address to enter it at; "
                                "check its settings for the device flow");
    warner_say(user, "To sign in, open %s and enter the code %s", page, code);
    const char *link = oauth_text(codes, "verification_uri_complete");
    if (link)
        warner_say(user, "Or open %s and check that it shows that code.", link);
    return true;
}

static json_t *poll_for_tokens(struct oauth_client *client, const json_t *codes,
                               const char *verifier, struct error *error)
{
    const struct http_field form[] = {
        {"grant_type", "urn:ietf:params:oauth:grant-type:device_code"},
        {"device_code", oauth_text(codes, "device_code")},
        {"code_verifier", verifier},
        {"resource", client->resource},
    };
    int64_t interval_s = oauth_seconds(codes, "interval", DEFAULT_INTERVAL_S);
    int64_t wait_s = oauth_seconds(codes, "expires_in", MAX_WAIT_S);
    int64_t deadline_ms = loop_monotonic_ms() + (wait_s < MAX_WAIT_S ? wait_s : MAX_WAIT_S) * 1000;
    int failures = 0;
    while (loop_monotonic_ms() + interval_s * 1000 < deadline_ms) {
        sleep((unsigned)interval_s);
        json_t *tokens = NULL;
        enum oauth_outcome outcome =
            oauth_post(client, "token_endpoint", form, COUNT_OF(form), &tokens, error);
        failures = outcome == OAUTH_OUT_OF_ORDER ? failures + 1 : 0;
        if (outcome == OAUTH_GRANTED || oauth_is_refusal(outcome) || failures == MAX_FAILED_POLLS)
            return tokens;
        if (outcome == OAUTH_SLOW_DOWN)
            interval_s += SLOW_DOWN_S;
        else if (outcome == OAUTH_OUT_OF_ORDER)
            interval_s *= 2;
    }
    if (failures == 0)
        error_set(error, "the code expired before anyone signed in; run this again for a new one");
    return NULL;
}

json_t *device_flow_run(struct oauth_client *client, const struct warner *user, struct error *error)
{
    if (!oauth_discover(client, error))
        return NULL;
    if (!device_flow_is_offered(client)) {
        error_set(error, "this provider does not offer the device flow; switch it on there, or get "
                         "a token with the provider's own tool");
        return NULL;
    }
    struct pkce_text verifier = pkce_new_verifier();
    json_t *codes = request_codes(client, verifier.text, error);
    bool shown =
        codes && oauth_endpoint(client, "token_endpoint", error) && show_codes(codes, user, error);
    json_t *tokens = shown ? poll_for_tokens(client, codes, verifier.text, error) : NULL;
    json_decref(codes);
    return tokens;
}
