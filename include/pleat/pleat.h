/* The whole public API. A program that only convolves can include <pleat/conv.h> instead, and
 * link libpleat-conv. */
#ifndef PLEAT_PLEAT_H
#define PLEAT_PLEAT_H

#include <pleat/conv.h>
#include <pleat/core.h>
#include <pleat/data.h>
#include <pleat/deploy.h>
#include <pleat/filter.h>
#include <pleat/model.h>
#include <pleat/plan.h>
#include <pleat/ranks.h>
#include <pleat/scans.h>
#include <pleat/splits.h>
#include <pleat/stop.h>
#include <pleat/timeline.h>
#include <pleat/train.h>
#include <pleat/windows.h>

#endif
