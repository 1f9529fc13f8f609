collreplay_library(cr_parser cr_schema PkgConfig::JSON_C ZLIB::ZLIB Threads::Threads)
