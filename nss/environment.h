/* The variables with which a program changes its own searches: see resolv.conf(5). */
#ifndef NSS_ENVIRONMENT_H
#define NSS_ENVIRONMENT_H

/* As the overrides of a request. Like glibc, this reads them once, and not for each lookup. */
const char *environment_overrides(void);

#endif
