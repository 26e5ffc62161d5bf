/* report_total PATH DIRECTION ROUTE: prints a file's byte count from the report, for scripts. */
#include "support.h"

int main(int argc, char **argv)
{
    CHECK_EQ(argc, 4);
    printf("%lld\n", report_bytes(argv[1], NULL, argv[2], argv[3]));
    return 0;
}
