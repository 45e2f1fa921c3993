#ifndef DOC_CLIENT_ANSWER_H
#define DOC_CLIENT_ANSWER_H

#include <doc/doc.h>

/* After doc_answer_parse gave DOC_OK or DOC_NO_DATA: starts again, for the records of that type. */
enum doc_status doc_answer_select(struct doc_answer *answer, const struct doc_payload *response,
                                  uint16_t type);

#endif
