/* nghttp2, loaded when it is first needed, so that other processes do not grow by it. */
#ifndef DOCD_NET_HTTP2_H
#define DOCD_NET_HTTP2_H

#include <nghttp2/nghttp2.h>

#include "daemon/base/base.h"

#define HTTP2_FUNCTIONS(X)                                                                         \
    X(http2_strerror)                                                                              \
    X(session_callbacks_del)                                                                       \
    X(session_callbacks_new)                                                                       \
    X(session_callbacks_set_on_data_chunk_recv_callback)                                           \
    X(session_callbacks_set_on_frame_recv_callback)                                                \
    X(session_callbacks_set_on_header_callback)                                                    \
    X(session_callbacks_set_on_stream_close_callback)                                              \
    X(session_client_new)                                                                          \
    X(session_del)                                                                                 \
    X(session_get_remote_settings)                                                                 \
    X(session_get_stream_user_data)                                                                \
    X(session_mem_recv)                                                                            \
    X(session_mem_send)                                                                            \
    X(session_want_read)                                                                           \
    X(submit_ping)                                                                                 \
    X(submit_request)                                                                              \
    X(submit_rst_stream)                                                                           \
    X(submit_settings)

/* Each function, without its prefix. They are NULL until http2_load has succeeded. */
extern struct http2 {
#define MEMBER(name) __typeof__(nghttp2_##name) *(name);
    HTTP2_FUNCTIONS(MEMBER)
#undef MEMBER
} http2;

bool http2_load(struct error *error);

#endif
