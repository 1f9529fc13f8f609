/* Reads an input as a file of groups. */
#include "fuzz.h"
#include "parser/formats/group_file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    cr_error error = {""};
    cr_group_table table = {0};
    cr_group_file_sniff((cr_view){data, size});
    fuzz_judge(cr_group_file_parse((const char *)data, size, &table, &error), &error);
    cr_group_table_free(&table);
    return 0;
}
