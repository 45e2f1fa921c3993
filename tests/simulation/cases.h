/* What the simulation runs. */
#ifndef TESTS_SIMULATION_CASES_H
#define TESTS_SIMULATION_CASES_H

#include "tests/simulation/world.h"

/* Fixed situations, with what each may cost. Prints the figures. False if one is over its bound. */
bool run_cases(enum mode mode);
/* A storm drawn from the seed, and the calm after it. Aborts if an invariant does not hold. */
void run_storm(enum mode mode, uint64_t run);

#endif
