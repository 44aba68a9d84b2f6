# Debian's CMake package for libzip demands its command-line tools as well.
find_library(CLEAVE_LIBZIP zip REQUIRED)
cleave_layer(tensor USES support PRIVATE ${CLEAVE_LIBZIP})
