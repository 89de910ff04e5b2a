/* Text that people type for others to read, such as a reason. */
#ifndef POLICY_FREE_TEXT_H
#define POLICY_FREE_TEXT_H

#include <stddef.h>

/* Puts * in the place of each byte of a card number, IBAN, US SSN or JWT, unless that lies
 * within the digest of a secret name. */
void free_text_redact(char *text, size_t length);

#endif
