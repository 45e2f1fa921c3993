/* The daemon's surroundings, in memory and the same on every run. Nothing here opens a socket. */
#ifndef TESTS_FUZZ_FAKE_H
#define TESTS_FUZZ_FAKE_H

#include "daemon/listen/listener.h"
#include "tests/fuzz/fuzz.h"

/* fake_system.c: the clock, random numbers, sequence numbers, users and paths. */

void system_reset(void);
/* Fires the timers that fall due, and returns how many. */
unsigned clock_advance(uint64_t ms);
bool has_timers(void);

/* fake_sockets.c: one UDP socket, and one stream server with one connection. */

/* The first two are within Allow=. */
enum { PEER_COUNT = 4, ALLOWED_PEER_COUNT = 2 };

extern void (*on_datagram_sent)(size_t peer, struct piece datagram);
void datagram_deliver(size_t peer, struct piece datagram);

extern void (*on_stream_written)(struct piece bytes);
void stream_connect(bool privileged);
/* Returns how many bytes the server took; none once it has finished the connection. */
size_t stream_deliver(struct piece bytes);
bool stream_is_held(void);

/* fake_client_socket.c: connected UDP sockets, which are peer 0 and 1 in turn. */

extern void (*on_client_sent)(size_t peer, struct piece datagram);
void client_socket_deliver(size_t peer, struct piece datagram);
/* An ICMP error arrives, or the next socket cannot be made. */
void client_socket_upset(uint8_t how);
void client_socket_reset(void);
/* In place of the above, this knows sockets by their number, from 1, and allows TCP. */
extern void (*on_socket_sent)(size_t number, bool is_stream, struct piece bytes);
void client_socket_deliver_to(size_t number, struct piece bytes);
void client_streams_connect(void);

/* fake_session.c: CoAP client sessions, without libcoap. A new one takes the first free place. */

enum { SESSION_PLACES = 64 };

extern void (*on_session_sent)(size_t place, const struct address *to, struct piece datagram);
void session_deliver(size_t place, struct piece datagram);
/* By `how`: one breaks, is not trusted or shows life, or the next cannot open or never connects. */
void session_upset(uint8_t how);
void sessions_reset(void);

/* fake_upstream.c: requests stay open until one of these ends the oldest. */

/* Empty if none is open. */
struct piece upstream_oldest_query(void);
/* An empty or unfitting message makes the request fail, as a transport would. */
void upstream_answer(struct piece message);
/* The response to a query, with `count` records of four bytes: 3, `mark`, a letter of the name, an
 * index. */
struct piece upstream_make_response(struct piece query, uint8_t count, uint8_t mark, uint32_t ttl);
/* Lets the input choose: a failure, a made response, or the question and any bytes. */
enum { ANSWER_MADE, ANSWER_GIVEN, ANSWER_FAILURE, ANSWER_KIND_COUNT };
void upstream_answer_from(struct doc_reader *input);
void upstream_seed_sample(size_t index);

/* fake_service.c: a resolver with one upstream, and a gateway with every kind of key. */

#define COAP_LISTENER                                                                              \
    "URI=coap://192.0.2.8\nOSCORE=a.oscore\nEDHOC=a.edhoc\n"                                       \
    "Group=a.group\nUnprotected=yes\nAllow=192.0.2.0/31\n"

struct service *service_start(void);
/* The same with other settings in [Listen]. */
struct service *service_start_with(const char *listen);
/* Loads each text once, and keeps it. */
const struct config *config_of(const char *text);
struct listener *gateway_open(struct service *self);
struct listener *gateway_restart(struct service *self, struct listener *gateway, bool only_reload);
/* Free the listeners first. Checks that no timer or request is left. */
void service_stop(void);

#endif
