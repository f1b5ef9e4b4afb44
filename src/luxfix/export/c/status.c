/* The two ways in which luxfix_locate ends, for every method. Each returns the status. */

static int no_fix(luxfix_fix *fix, int reason)
{
    *fix = (luxfix_fix){NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN, reason, LUXFIX_NO_LAMP, NAN, NAN};
    return LUXFIX_NO_FIX;
}

static int finish(luxfix_fix *fix)
{
    if (LUXFIX_DIMS == 2)
        fix->z = PLANE_Z;
    if (!fix->reason && fix->radius95 > MAX_RADIUS_M)
        fix->reason = LUXFIX_REASON_TOO_WIDE;
    return fix->reason ? LUXFIX_DEGRADED : LUXFIX_OK;
}
