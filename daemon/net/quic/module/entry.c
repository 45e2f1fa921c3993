/* The one symbol that the module exports. */
#include "daemon/net/quic/module/connection.h"
#include "daemon/net/quic/module/ends.h"

__attribute__((visibility("default"))) const struct quic docd_quic = {
    .version = DOCD_VERSION,
    .client_new = client_new,
    .client_free = client_free,
    .connect = client_connect,
    .disconnect = client_disconnect,
    .receive = connection_receive,
    .server_new = server_new,
    .server_reload = server_reload,
    .server_free = server_free,
    .server_receive = server_receive,
    .ask = messages_ask,
    .send_datagram = datagrams_send,
    .reply = messages_reply,
    .cancel = messages_cancel,
    .flush = connection_flush,
    .status = connection_status,
};
