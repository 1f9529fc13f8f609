#include "replay/cli/versions.h"

#include "replay/cli/launch/backends.h"

#include <json-c/json_c_version.h>
#include <protobuf-c/protobuf-c.h>
#include <stdio.h>
#include <xxhash.h>
#include <zlib.h>
#include <zstd.h>

void cr_print_versions(void)
{
    cr_sighting sightings[2 * CR_MAX_SIGHTINGS];
    size_t count = cr_backends_survey(sightings);
    unsigned xxhash = XXH_versionNumber();
    puts("collreplay " CR_VERSION);
    for (size_t i = 0; i < count; i++)
        printf("%-11s %s\n", sightings[i].topic,
               sightings[i].found ? sightings[i].text : "none; see 'collreplay doctor'");
    printf("protobuf-c  %s\nzstd        %s\nzlib        %s\njson-c      %s\nxxHash      %u.%u.%u\n",
           protobuf_c_version(), ZSTD_versionString(), zlibVersion(), json_c_version(), xxhash / 10000,
           xxhash / 100 % 100, xxhash % 100);
}
