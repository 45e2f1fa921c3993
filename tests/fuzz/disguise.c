#include "tests/fuzz/disguise.h"

#include <string.h>
#include <sys/uio.h>

#include "daemon/upstream/dns_sockets.h"
#include "tests/fuzz/fake.h"
#include "tests/fuzz/messages.h"

#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."

static struct dns_sockets sockets;
static struct piece shown, original, sent;

static void on_ready(void *user, ares_socket_t read_fd, ares_socket_t write_fd)
{
    struct doc_writer w = message_writer();
    ares_ssize_t len =
        dns_socket_functions.arecvfrom(read_fd, w.buf, w.cap, 0, NULL, NULL, &sockets);
    size_t original_len;
    const uint8_t *original_bytes = dns_sockets_datagram(&original_len);

    (void)user;
    (void)write_fd;
    CHECK(len > 0);
    shown = piece_of(w.buf, (size_t)len);
    original = piece_of(original_bytes, original_len);
}

static void on_trace(void *user, const struct trace *datagram)
{
    (void)user;
    (void)datagram;
}

static void on_sent(size_t peer, struct piece datagram)
{
    (void)peer;
    sent = datagram;
}

void check_disguise(struct piece message, const uint8_t *name)
{
    size_t name_len = doc_dns_name_len(name), end = DOC_DNS_HEADER_LEN + name_len;
    struct traffic traffic = { 0 };
    struct doc_dns_question question;
    char text[DOC_DNS_NAME_TEXT_MAX];

    /* Our questions are short, and their names have no pointers. */
    if (message.len > DNS_QUERY_MAX || message.len < end ||
        memcmp(message.bytes + DOC_DNS_HEADER_LEN, name, name_len) != 0)
        return;
    sockets =
        (struct dns_sockets){ .traffic = &traffic, .on_ready = on_ready, .on_trace = on_trace };
    disguise_init(&sockets.disguise, name);
    client_socket_reset();
    on_client_sent = on_sent;
    ares_socket_t fd = dns_socket_functions.asocket(AF_INET, SOCK_DGRAM, 0, &sockets);

    client_socket_deliver(0, message);
    CHECK(piece_is(original, message.bytes, message.len) && shown.len == message.len);
    CHECK(memcmp(shown.bytes + end, message.bytes + end, message.len - end) == 0);
    CHECK(doc_dns_get_question(shown.bytes, shown.len, &question));
    doc_dns_name_to_text(text, question.name);
    CHECK(text[strspn(text, HOST_CHARACTERS)] == '\0');
    dns_socket_functions.asendv(fd, &(struct iovec){ shown.bytes, shown.len }, 1, &sockets);
    CHECK(piece_is(sent, message.bytes, message.len));
    dns_socket_functions.aclose(fd, &sockets);
    sockets.traffic = NULL;
}
