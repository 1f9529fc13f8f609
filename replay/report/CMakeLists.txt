collreplay_library(cr_report cr_schema PkgConfig::JSON_C)
