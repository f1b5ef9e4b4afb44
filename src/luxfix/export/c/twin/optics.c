/* The forward model: the light that each lamp gives a photodiode, and its slopes (site/optics.py).
   Light is at a level of zero, with a slope along each part of the pose but the offset. The slope along LEVEL
   is the light itself. */

/* The direct light from one lamp to one photodiode. */
typedef struct {
    float direct[OFFSET];
    float margin; /* how far the lamp is inside the view, as a cosine */
    float seen;   /* 1 or 0: whether it is in view, once a reading has had its say */
} Path;

/* What all the paths to one photodiode share. */
typedef struct {
    Photodiode photodiode;
    Corners residual, reflections, transmission;
    const int16_t *shadows; /* null unless they are tabulated */
    float monomials[3][MOST_TERMS];
    float leans[TURNS][2]; /* the slopes of the reflections' u and v */
    float height2, twice_falloff; /* of the glow, so that each lamp need not work them out */
} View;

/* Fill in the rest of a view that has its photodiode. */
static inline void find_view(const Optics *optics, View *view)
{
    const Photodiode *photodiode = &view->photodiode;
    float first[3], second[3];
    find_corners(&optics->residual, photodiode->place, &view->residual);
    if (WALLS)
        find_corners(&optics->transmission, photodiode->place, &view->transmission);
    view->shadows = optics->shadows.terms ? nearest_node(&optics->shadows, photodiode->place) : 0;
    view->height2 = square(optics->height), view->twice_falloff = 2 * optics->falloff;
    if (!optics->reflections.terms)
        return;
    find_corners(&optics->reflections, photodiode->place, &view->reflections);
    tangents(optics->facing, first, second);
    const float u = dot(photodiode->facing, first), v = dot(photodiode->facing, second);
    /* A polynomial runs wild past the tilts that it was fitted on, so the last of them stands in. */
    const float held = lesser(1, optics->tabulated_lean / sqrtf(u * u + v * v + 1e-30f));
    fill_monomials(held * u, held * v, optics->reflections.terms, view->monomials);
    UNROLLED for (int turn = 0; turn < TURNS; turn++) {
        view->leans[turn][0] = held * dot(photodiode->turns[turn], first);
        view->leans[turn][1] = held * dot(photodiode->turns[turn], second);
    }
}

/* Whether a segment meets an obstacle. Its ends may lie on one. */
static int is_blocked(const Optics *optics, const float *start, const float *end)
{
    const float end_margin = 1e-5f; /* the share of the segment that rounding may put inside */
    for (int box = 0; box < optics->obstacles; box++) {
        const float *corners = optics->boxes + 6 * box;
        float enter = end_margin, leave = 1 - end_margin;
        for (int axis = 0; axis < 3 && enter <= leave; axis++) {
            const float step = end[axis] - start[axis];
            const float low = corners[axis] - start[axis], high = corners[3 + axis] - start[axis];
            if (step != 0) {
                enter = greater(enter, (step > 0 ? low : high) / step);
                leave = lesser(leave, (step > 0 ? high : low) / step);
            } else if (low > 0 || high < 0) {
                leave = 0;
            }
        }
        if (enter <= leave)
            return 1;
    }
    return 0;
}

/* Multiply the first parts of some light by a share, both with their slopes. */
static inline void transmit(const float *share, int parts, float *light)
{
    UNROLLED for (int part = 0; part < parts; part++)
        light[part] = share[LEVEL] * light[part] + (part < LEVEL ? light[LEVEL] * share[part] : 0.0f);
}

/* The residual, plus the scene's reflections or else a smooth glow. `apart` leads from the lamp to here, and
   `share` is what walls let through, or null. */
static inline void diffuse_light(const Optics *optics, int lamp, const float *apart, const float *share, View *view,
                                 float *diffuse)
{
    const float gain = optics->diffuse_gains[lamp];
    interpolate(&view->residual, lamp, 1, view->monomials, diffuse);
    for (int part = HEADING; part < OFFSET; part++)
        diffuse[part] = 0;
    if (optics->reflections.terms) {
        float reflected[OFFSET];
        interpolate(&view->reflections, lamp, optics->reflections.terms, view->monomials, reflected);
        UNROLLED for (int part = X; part <= LEVEL; part++)
            diffuse[part] += gain * reflected[part];
        const float by_u = gain * reflected[TILT_A], by_v = gain * reflected[TILT_B];
        UNROLLED for (int turn = 0; turn < TURNS; turn++)
            diffuse[TILT_A + turn] = by_u * view->leans[turn][0] + by_v * view->leans[turn][1];
        return;
    }
    const float slant2 = view->height2 + dot(apart, apart);
    float glow[LEVEL + 1];
    glow[LEVEL] = gain * exponential(-optics->falloff * logarithm(slant2 / view->height2));
    UNROLLED for (int axis = 0; axis < 3; axis++)
        glow[axis] = -(view->twice_falloff * glow[LEVEL] / slant2 * apart[axis]);
    if (share)
        transmit(share, LEVEL + 1, glow);
    UNROLLED for (int part = X; part <= LEVEL; part++)
        diffuse[part] += glow[part];
}

static void shine(const Optics *optics, int lamp, View *view, Path *restrict path, float *restrict diffuse)
{
    const float *place = view->photodiode.place, *facing = view->photodiode.facing;
    const float *position = optics->positions + 3 * lamp, *axis = optics->axes + 3 * lamp;
    const float apart[3] = {place[X] - position[X], place[Y] - position[Y], place[Z] - position[Z]};
    const float nearness = 1 / sqrtf(dot(apart, apart) + 1e-9f);
    const float ray[3] = {apart[X] * nearness, apart[Y] * nearness, apart[Z] * nearness};
    const float leaving = dot(ray, axis), arriving = -dot(ray, facing), order = optics->orders[lamp];
    const int measured = BEAM_TABLES && optics->luminaires.tables && optics->luminaires.starts[lamp] >= 0;
    const int walled = WALLS && optics->transmission.terms;
    float share[OFFSET];
    if (walled)
        interpolate(&view->transmission, lamp, 1, view->monomials, share);
    diffuse_light(optics, lamp, apart, walled ? share : 0, view, diffuse);
    path->margin = optics->cos_fov > 0 ? arriving - optics->cos_fov : 1.0f;
    if (is_blocked(optics, place, position))
        path->margin = lesser(path->margin, -SHADOW_MARGIN);
    if (view->shadows)
        path->margin = lesser(path->margin, optics->shadows.step * view->shadows[lamp]);
    if (arriving < 1e-6f || (leaving < 1e-6f && !measured)) {
        UNROLLED for (int part = 0; part < OFFSET; part++)
            path->direct[part] = 0;
        return;
    }
    const float s = leaving > 0 ? 1 - leaving : 1.0f, q = 1 - arriving;
    float beam = 1, by_table[3] = {0, 0, 0}, shape, steepness;
    if (measured) {
        beam = read_beam(&optics->luminaires, lamp, axis, ray, by_table);
        shape = -order * s, steepness = order;
    } else {
        shape = order * logarithm(leaving), steepness = order / leaving;
    }
    shape += s * (optics->beam1 + s * (optics->beam2 + optics->beam3 * s)) + optics->receiver2 * q * q;
    steepness -= optics->beam1 + s * (2 * optics->beam2 + 3 * optics->beam3 * s);
    if (optics->receiver_order != 1)
        shape += (optics->receiver_order - 1) * logarithm(arriving);
    const float by_beam = optics->gains[lamp] * exponential(shape) * arriving * nearness * nearness;
    const float direct = by_beam * beam, by_leaving = leaving > 0 ? direct * steepness : 0.0f;
    const float by_arriving = direct * (optics->receiver_order / arriving - 2 * optics->receiver2 * q);
    const float outward = by_leaving * leaving + by_arriving * arriving + 2 * direct;
    UNROLLED for (int part = 0; part < 3; part++) {
        float across = by_leaving * axis[part] - by_arriving * facing[part];
        if (measured)
            across += by_beam * by_table[part];
        path->direct[part] = nearness * (across - outward * ray[part]);
    }
    path->direct[LEVEL] = direct;
    UNROLLED for (int turn = 0; turn < TURNS; turn++)
        path->direct[TILT_A + turn] = -by_arriving * dot(ray, view->photodiode.turns[turn]);
    if (walled)
        transmit(share, OFFSET, path->direct);
}
