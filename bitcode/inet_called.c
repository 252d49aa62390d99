/* inet and cidr. */
#include "bytes.h"

#include <sys/socket.h>

#include "utils/inet.h"

typedef struct Network
{
    int family, bits;
    /* From the highest bit down. */
    uint128 address;
} Network;

INLINE bool
open_network(Datum datum, Network *network)
{
    Bytes bytes;

    if (!in_place(datum, &bytes))
        return false;

    const inet_struct *stored = (const inet_struct *) bytes.start;
    uint64 halves[2] = {0};

    if (stored->family == PGSQL_AF_INET)
        memcpy(halves, stored->ipaddr, sizeof(uint32));
    else
        memcpy(halves, stored->ipaddr, sizeof halves);
    *network =
        (Network) {stored->family, stored->bits,
                   (uint128) __builtin_bswap64(halves[0]) << 64 | __builtin_bswap64(halves[1])};
    return true;
}

INLINE uint128
prefix_of(Network network, int bits)
{
    return bits == 0 ? 0 : network.address >> (128 - bits);
}

/* By the family, the bits that both networks fix, the number of those, and the whole address. */
int64
jit_network_order(Datum left, Datum right)
{
    Network a, b;

    if (!open_network(left, &a) || !open_network(right, &b))
        return UNCOVERED;

    int common = Min(a.bits, b.bits);

    if (a.family != b.family)
        return ORDER(a.family, b.family);
    if (prefix_of(a, common) != prefix_of(b, common))
        return ORDER(a.address, b.address);
    return a.bits != b.bits ? ORDER(a.bits, b.bits) : ORDER(a.address, b.address);
}

/* How many more bits the first fixes, or a negative number unless it lies within the second. */
int64
jit_subnet_depth(Datum left, Datum right)
{
    Network a, b;

    if (!open_network(left, &a) || !open_network(right, &b))
        return UNCOVERED;
    return a.family == b.family && prefix_of(a, b.bits) == prefix_of(b, b.bits) ? a.bits - b.bits
                                                                                : -1;
}

int64
jit_supernet_depth(Datum left, Datum right)
{
    return jit_subnet_depth(right, left);
}
