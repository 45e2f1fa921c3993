/*
 * The functions that glibc calls. It needs no getcanonname_r, since gethostbyname3_r and
 * gethostbyname4_r give the canonical name.
 */
#include <errno.h>

#include "nss/environment.h"
#include "nss/lookup.h"

nss_gethostbyname_r _nss_doc_gethostbyname_r;
nss_gethostbyname2_r _nss_doc_gethostbyname2_r;
nss_gethostbyname3_r _nss_doc_gethostbyname3_r;
nss_gethostbyname4_r _nss_doc_gethostbyname4_r;
nss_gethostbyaddr_r _nss_doc_gethostbyaddr_r;
nss_gethostbyaddr2_r _nss_doc_gethostbyaddr2_r;

/* Only UNAVAIL passes [!UNAVAIL=return], and so lets a name go to the next module. */
static enum nss_status report(enum lookup_result result, int *errnop, int *h_errnop)
{
    static const struct {
        enum nss_status status;
        int error, h_error;
    } reports[] = {
        [LOOKUP_FOUND] = { NSS_STATUS_SUCCESS, 0, NETDB_SUCCESS },
        [LOOKUP_NO_NAME] = { NSS_STATUS_NOTFOUND, ENOENT, HOST_NOT_FOUND },
        [LOOKUP_NO_DATA] = { NSS_STATUS_NOTFOUND, ENOENT, NO_DATA },
        [LOOKUP_TRY_AGAIN] = { NSS_STATUS_TRYAGAIN, EAGAIN, TRY_AGAIN },
        [LOOKUP_UNAVAILABLE] = { NSS_STATUS_UNAVAIL, ECONNREFUSED, TRY_AGAIN },
        [LOOKUP_SHORT_BUFFER] = { NSS_STATUS_TRYAGAIN, ERANGE, NETDB_INTERNAL },
        [LOOKUP_BAD_FAMILY] = { NSS_STATUS_NOTFOUND, EAFNOSUPPORT, NO_DATA },
    };

    /* errnop is the caller's errno, which no library function sets to 0. */
    if (result != LOOKUP_FOUND)
        *errnop = reports[result].error;
    *h_errnop = reports[result].h_error;
    return reports[result].status;
}

static size_t address_len_of(int family)
{
    if (family == AF_INET)
        return 4;
    return family == AF_INET6 ? 16 : 0;
}

static enum lookup_result lookup_name(const char *name, const struct output *output)
{
    struct doc_host_request request;

    if (!doc_host_request_by_name(&request, name, output->address_len))
        return LOOKUP_NO_NAME;
    doc_host_request_set_overrides(&request, environment_overrides());
    return lookup(&request, output);
}

enum nss_status _nss_doc_gethostbyname4_r(const char *name, struct gaih_addrtuple **tuples,
                                          char *buffer, size_t buffer_len, int *errnop,
                                          int *h_errnop, int32_t *ttl)
{
    struct output output = { NULL, tuples, NULL, 0, buffer, buffer_len, ttl };

    return report(lookup_name(name, &output), errnop, h_errnop);
}

enum nss_status _nss_doc_gethostbyname3_r(const char *name, int family, struct hostent *host,
                                          char *buffer, size_t buffer_len, int *errnop,
                                          int *h_errnop, int32_t *ttl, char **canonical)
{
    size_t len = address_len_of(family == AF_UNSPEC ? AF_INET : family);
    struct output output = { host, NULL, NULL, len, buffer, buffer_len, ttl };
    enum lookup_result result = len ? lookup_name(name, &output) : LOOKUP_BAD_FAMILY;

    if (result == LOOKUP_FOUND && canonical)
        *canonical = host->h_name;
    return report(result, errnop, h_errnop);
}

enum nss_status _nss_doc_gethostbyname2_r(const char *name, int family, struct hostent *host,
                                          char *buffer, size_t buffer_len, int *errnop,
                                          int *h_errnop)
{
    return _nss_doc_gethostbyname3_r(name, family, host, buffer, buffer_len, errnop, h_errnop, NULL,
                                     NULL);
}

enum nss_status _nss_doc_gethostbyname_r(const char *name, struct hostent *host, char *buffer,
                                         size_t buffer_len, int *errnop, int *h_errnop)
{
    return _nss_doc_gethostbyname2_r(name, AF_INET, host, buffer, buffer_len, errnop, h_errnop);
}

enum nss_status _nss_doc_gethostbyaddr2_r(const void *address, socklen_t len, int family,
                                          struct hostent *host, char *buffer, size_t buffer_len,
                                          int *errnop, int *h_errnop, int32_t *ttl)
{
    struct output output = { host, NULL, address, len, buffer, buffer_len, ttl };
    struct doc_host_request request;

    if (len == 0 || len != address_len_of(family))
        return report(LOOKUP_BAD_FAMILY, errnop, h_errnop);
    doc_host_request_by_address(&request, address, len);
    return report(lookup(&request, &output), errnop, h_errnop);
}

enum nss_status _nss_doc_gethostbyaddr_r(const void *address, socklen_t len, int family,
                                         struct hostent *host, char *buffer, size_t buffer_len,
                                         int *errnop, int *h_errnop)
{
    return _nss_doc_gethostbyaddr2_r(address, len, family, host, buffer, buffer_len, errnop,
                                     h_errnop, NULL);
}
