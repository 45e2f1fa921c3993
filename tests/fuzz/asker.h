/* The resolver's part towards a real upstream, at the client's end of a path. */
#ifndef TESTS_FUZZ_ASKER_H
#define TESTS_FUZZ_ASKER_H

#include "tests/fuzz/path.h"

/* Fills in what `client` lacks, and runs the path. Frees the upstream, and closes the path. */
void ask_through(struct upstream *upstream, const struct upstream_config *config,
                 struct path_client client, struct doc_reader *input);

/* The whole run, for a transport with a socket of its own. The texts are the two ends' settings. */
void ask_over_socket(struct upstream *(*make)(const struct upstream_config *, struct error *),
                     const char *upstream, const char *listen, struct doc_reader *input);

#endif
