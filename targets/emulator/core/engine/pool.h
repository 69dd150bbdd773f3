/* The traces that have no lane, and how they get one. The choice affects speed alone. */
#pragma once
#include "waiting.h"

/* A trace without a lane waits `at` a point. */
void line_up(Machine *m, unsigned trace, Point at);

/* The traces of `lanes` give them up. They go on `at` a point: in this run if the group `waits`, or
 * else in a later one. */
void leave_lanes(Machine *m, Lanes lanes, Point at, bool waits);

/* Give free lanes to the traces of `line` while both last, and return those lanes. The last line
 * takes the place of one that is used up. */
Lanes take_lanes(Machine *m, Line *line);

/* From now on, the FPU's registers come and go with their traces. */
void use_floats(Machine *m);

/* regroup.c: give the lanes to traces that can run together. Some must be waiting in a line. */
void regroup(Machine *m);
