/* Found last, for a server built against a glibc that still had this header. */
#include <locale.h>
