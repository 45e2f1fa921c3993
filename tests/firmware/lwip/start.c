/* What a board sets up before its program runs: an interface, DHCP's DNS server, and libdoc. */
#include "start.h"

#include <lwip/dns.h>
#include <lwip/tcpip.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "doc_lwip.h"
#include "sensor.device.h"

static struct netif interface;
static int wire;
static uint8_t slots[2][DOC_SLOT_LEN];

static err_t output(struct netif *netif, struct pbuf *p, const ip4_addr_t *to)
{
    uint8_t packet[1500];

    (void)netif;
    (void)to;
    return write(wire, packet, pbuf_copy_partial(p, packet, sizeof packet, 0)) > 0 ? ERR_OK
                                                                                   : ERR_IF;
}

static err_t init_interface(struct netif *netif)
{
    netif->output = output;
    netif->mtu = 1500;
    return ERR_OK;
}

static void read_packets(void *unused)
{
    uint8_t packet[1500];

    (void)unused;
    for (ssize_t len; (len = read(wire, packet, sizeof packet)) > 0;) {
        struct pbuf *p = pbuf_alloc(PBUF_RAW, (u16_t)len, PBUF_RAM);

        if (p &&
            (pbuf_take(p, packet, (u16_t)len) != ERR_OK || tcpip_input(p, &interface) != ERR_OK))
            pbuf_free(p);
    }
    _exit(0);
}

static bool fill_random(void *user, uint8_t *out, size_t len)
{
    (void)user;
    return getrandom(out, len, 0) == (ssize_t)len;
}

static bool load(void *user, unsigned slot, uint8_t *out)
{
    (void)user;
    memcpy(out, slots[slot], DOC_SLOT_LEN);
    return true;
}

static bool save(void *user, unsigned slot, const uint8_t *bytes)
{
    (void)user;
    memcpy(slots[slot], bytes, DOC_SLOT_LEN);
    return true;
}

void start(int argc, char **argv)
{
    const struct doc_config config = {
        .port = { .random = fill_random, .load = load, .save = save },
        .key = &sensor_key,
        .cbor = true,
        .ack_timeout_ms = 300,
    };
    ip_addr_t own, gateway;

    wire = (int)strtol(argv[1], NULL, 10);
    ipaddr_aton("198.51.100.2", &own);
    ipaddr_aton("198.51.100.1", &gateway);
    tcpip_init(NULL, NULL);
    LOCK_TCPIP_CORE();
    netif_add(&interface, ip_2_ip4(&own), NULL, NULL, NULL, init_interface, tcpip_input);
    netif_set_default(&interface);
    netif_set_link_up(&interface);
    netif_set_up(&interface);
    dns_setserver(0, &gateway);
    UNLOCK_TCPIP_CORE();
    sys_thread_new("wire", read_packets, NULL, 0, 0);
    if (argc == 2 && doc_lwip_init(&config, &gateway, 5683) != DOC_OK)
        abort();
}
