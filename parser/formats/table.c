#include "parser/formats/format.h"

extern const cr_format cr_format_schedule;
extern const cr_format cr_format_flight_recorder;
extern const cr_format cr_format_pytorch_et;
extern const cr_format cr_format_kineto;

/* In the order of asking: formats with a magic number, then JSON, then logs, and last Chakra's protobuf,
 * which has no mark of its own. */
const cr_format *const cr_formats[] = {
    &cr_format_schedule, &cr_format_pytorch_et, &cr_format_kineto, &cr_format_flight_recorder, NULL,
};
