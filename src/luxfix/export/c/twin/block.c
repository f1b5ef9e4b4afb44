/* A twin from a block of data (export/block.py). After its header, a block has the members of a Twin and of its
   Tones in order, with each table in place of its pointer. It holds no offsets: a table's length follows from
   the counts before it. Only the block of a twin with walls goes on, with their transmission. */

#include <string.h>

typedef struct {
    uint32_t magic, layout, length, crc; /* the CRC-32 is of all that follows it */
    uint32_t key;                        /* of the firmware that the block is for */
} Header;

enum { MOST_COUNT = 1 << 23, MOST_ITEMS = 1 << 30 }; /* a float holds such a count exactly */

typedef struct {
    const uint8_t *next;
    uint32_t left;
    int thorough; /* whether to check the tables' values too, which a loaded block has passed */
    int fault;    /* the first, as a LUXFIX_BLOCK_ code. From then on, tables are null and numbers are 0 */
} Cursor;

static void refuse_unless(Cursor *cursor, int holds, int fault)
{
    if (!holds && !cursor->fault)
        cursor->fault = fault;
}

static void require(Cursor *cursor, int holds) { refuse_unless(cursor, holds, LUXFIX_BLOCK_INVALID); }
static void require_room(Cursor *cursor, int holds) { refuse_unless(cursor, holds, LUXFIX_BLOCK_TOO_LARGE); }
static int is_checking(const Cursor *cursor) { return cursor->thorough && !cursor->fault; }

/* A product of counts, which stops at more than any block holds. */
static int times(int a, int b) { return b && a > MOST_ITEMS / b ? MOST_ITEMS : a * b; }
static int nodes_in(const int *shape) { return times(times(shape[0], shape[1]), shape[2]); }

/* A table, or null if it is empty. Each is padded to a multiple of 4 bytes. */
static const void *take(Cursor *cursor, int count, uint32_t item_bytes)
{
    const uint8_t *table = cursor->next;
    require(cursor, (uint32_t)count <= cursor->left / item_bytes);
    if (cursor->fault || !count)
        return 0;
    const uint32_t bytes = ((uint32_t)count * item_bytes + 3) & ~3u;
    cursor->next += bytes, cursor->left -= bytes;
    return table;
}

static const float *take_floats(Cursor *cursor, int count)
{
    const float *values = take(cursor, count, 4);
    for (int index = 0; index < count && is_checking(cursor); index++)
        require(cursor, isfinite(values[index]));
    return values;
}

static void read_floats(Cursor *cursor, float *out, int count)
{
    const float *values = take_floats(cursor, count);
    for (int index = 0; index < count; index++)
        out[index] = values ? values[index] : 0.0f;
}

static float read_float(Cursor *cursor)
{
    float value;
    read_floats(cursor, &value, 1);
    return value;
}

static float read_positive(Cursor *cursor)
{
    const float value = read_float(cursor);
    require(cursor, value > 0);
    return value;
}

static int read_int(Cursor *cursor, int least, int most)
{
    const int32_t *value = take(cursor, 1, 4);
    require(cursor, value && *value >= least && *value <= most);
    return cursor->fault ? 0 : (int)*value;
}

static void read_shape(Cursor *cursor, int *shape)
{
    for (int axis = 0; axis < 3; axis++)
        shape[axis] = read_int(cursor, 1, MOST_COUNT);
}

static void read_box(Cursor *cursor, float corners[2][3])
{
    read_floats(cursor, corners[0], 3);
    read_floats(cursor, corners[1], 3);
    for (int axis = 0; axis < 3; axis++)
        require(cursor, corners[0][axis] <= corners[1][axis]);
}

static void read_field(Cursor *cursor, Field *field, int lamps, int least_terms, int most_terms)
{
    read_floats(cursor, field->low, 3);
    read_floats(cursor, field->pitch, 3);
    read_shape(cursor, field->shape);
    field->lamps = read_int(cursor, 0, MOST_COUNT);
    field->terms = read_int(cursor, least_terms, most_terms);
    require(cursor, !field->terms || field->lamps == lamps);
    field->step = read_float(cursor);
    field->values = take(cursor, times(nodes_in(field->shape), field->lamps * field->terms), 2);
}

/* Whether a whole table of a beam (beams.c) starts here. */
static int is_beam(const Luminaires *luminaires, int32_t start)
{
    if (start < 0 || start > luminaires->length - 2)
        return 0;
    const float planes = luminaires->tables[start], gammas = luminaires->tables[start + 1];
    if (planes < 2 || gammas < 2 || planes > MOST_COUNT || gammas > MOST_COUNT)
        return 0;
    return 2 + (int)planes + (int)gammas + times((int)planes, (int)gammas) <= luminaires->length - start;
}

static void read_luminaires(Cursor *cursor, Luminaires *luminaires, int all_lamps)
{
    luminaires->length = read_int(cursor, 0, MOST_COUNT);
    require_room(cursor, BEAM_TABLES || !luminaires->length);
    const int lamps = luminaires->length ? all_lamps : 0;
    luminaires->tables = take_floats(cursor, luminaires->length);
    luminaires->starts = take(cursor, lamps, 4);
    luminaires->sides = take_floats(cursor, 3 * lamps);
    for (int lamp = 0; BEAM_TABLES && lamp < lamps && is_checking(cursor); lamp++)
        require(cursor, luminaires->starts[lamp] == -1 || is_beam(luminaires, luminaires->starts[lamp]));
}

/* Each channel must have lamps of its own, and the paths of any reading must fit their buffer. */
static void check_channels(Cursor *cursor, const Optics *optics)
{
    const int32_t *starts = optics->channel_starts;
    const int channels = channel_of(optics->columns);
    int most = 0;
    require(cursor, starts[0] == 0 && starts[channels] == optics->lamps);
    for (int channel = 0; channel < channels && !cursor->fault; channel++) {
        require(cursor, starts[channel + 1] > starts[channel]);
        most = cursor->fault ? 0 : larger(most, starts[channel + 1] - starts[channel]);
    }
    require_room(cursor, SHARED || most == 1);
    require_room(cursor, times(optics->lamps, PHOTODIODES) <= PATHS || times(SLOTS, most) <= PATHS);
}

static void read_optics(Cursor *cursor, Optics *optics)
{
    optics->columns = read_int(cursor, 1, MOST_COUNT);
    require(cursor, optics->columns % PHOTODIODES == 0);
    require_room(cursor, optics->columns <= LUXFIX_MOST_COLUMNS);
    const int lamps = optics->lamps = read_int(cursor, 1, MOST_COUNT);
    optics->obstacles = read_int(cursor, 0, MOST_COUNT);
    optics->positions = take_floats(cursor, 3 * lamps);
    optics->axes = take_floats(cursor, 3 * lamps);
    optics->gains = take_floats(cursor, lamps);
    optics->orders = take_floats(cursor, lamps);
    optics->diffuse_gains = take_floats(cursor, lamps);
    optics->beam1 = read_float(cursor), optics->beam2 = read_float(cursor), optics->beam3 = read_float(cursor);
    read_floats(cursor, optics->facing, 3);
    optics->receiver_order = read_float(cursor), optics->receiver2 = read_float(cursor);
    optics->cos_fov = read_float(cursor), optics->height = read_positive(cursor);
    optics->falloff = read_float(cursor);
    optics->boxes = take_floats(cursor, 6 * optics->obstacles);
    read_field(cursor, &optics->reflections, lamps, 0, MOST_TERMS);
    optics->tabulated_lean = read_float(cursor);
    read_field(cursor, &optics->residual, lamps, 0, 1);
    read_luminaires(cursor, &optics->luminaires, lamps);
    read_field(cursor, &optics->shadows, lamps, 0, 1);
    optics->channel_starts = take(cursor, channel_of(optics->columns) + 1, 4);
    if (is_checking(cursor))
        check_channels(cursor, optics);
    optics->mounts.positions = take_floats(cursor, ORIENTED * 3 * PHOTODIODES);
    optics->mounts.normals = take_floats(cursor, ORIENTED * 3 * PHOTODIODES);
    optics->mounts.gains = take_floats(cursor, ORIENTED * PHOTODIODES);
}

static void read_site(Cursor *cursor, Site *site)
{
    Noise *noise = &site->noise;
    site->unit = read_positive(cursor), site->dark = read_float(cursor);
    read_box(cursor, site->bounds);
    read_box(cursor, site->area);
    read_optics(cursor, &site->optics);
    noise->floor = read_float(cursor), noise->constant = read_float(cursor), noise->shot = read_float(cursor);
    noise->relative = read_float(cursor), noise->shift = read_positive(cursor);
    noise->flicker = take_floats(cursor, site->optics.columns);
    site->tilt_sd = read_float(cursor), site->heading_sd = read_float(cursor), site->jitter_m = read_float(cursor);
    read_field(cursor, &site->uncertainty, channel_of(site->optics.columns), 1, 1);
    site->radius_scale = read_positive(cursor);
    read_field(cursor, &site->map_error, 1, 1, 1);
}

static void read_cells(Cursor *cursor, Cells *cells, int columns)
{
    read_shape(cursor, cells->shape);
    require_room(cursor, times(cells->shape[1], cells->shape[2]) <= SLAB);
    const int count = nodes_in(cells->shape), roots = times(count, channel_of(columns));
    read_floats(cursor, cells->low, 3);
    for (int side = 0; side < 3; side++)
        read_floats(cursor, cells->steps[side], 3);
    cells->pitch_m = read_float(cursor), cells->slack = read_positive(cursor);
    require(cursor, cells->slack < NO_LIMIT / WHOLE / 2); /* the search counts its costs in 32 bits */
    cells->peaks = take_floats(cursor, count);
    cells->roots = take(cursor, roots, 1);
    cells->profile_count = read_int(cursor, 0, MOST_COUNT);
    cells->profile_numbers = take(cursor, ORIENTED * roots, 2);
    cells->profiles = take(cursor, times(cells->profile_count, CELL_HEADINGS * PHOTODIODES), 1);
    cells->spans = take(cursor, 2 * columns, 4);
    cells->ambiguous = take(cursor, count, 1);
    for (int cell = 0; cell < count && is_checking(cursor); cell++)
        require(cursor, cells->peaks[cell] > 0);
    for (int root = 0; ORIENTED && root < roots && is_checking(cursor); root++)
        require(cursor, cells->profile_numbers[root] < cells->profile_count);
    for (int column = 0; column < columns && is_checking(cursor); column++) {
        const int32_t *span = cells->spans + 2 * column;
        require(cursor, 0 <= span[0] && span[0] <= span[1] && span[1] <= count);
    }
}

static void read_hypothesis(Cursor *cursor, Hypothesis *hypothesis)
{
    hypothesis->level = read_float(cursor), hypothesis->level_sd = read_float(cursor);
    hypothesis->tilt_sd = read_float(cursor), hypothesis->offset_sd = read_float(cursor);
    hypothesis->lamp_sd = read_float(cursor), hypothesis->prior_cost = read_float(cursor);
    hypothesis->cell_starts = read_int(cursor, 0, MOST_COUNT);
    require_room(cursor, hypothesis->cell_starts <= MOST_STARTS);
    hypothesis->lowest_level = read_float(cursor), hypothesis->highest_level = read_float(cursor);
    hypothesis->reason = read_int(cursor, LUXFIX_REASON_NONE, LUXFIX_REASON_DARK - 1);
}

static void read_correction(Cursor *cursor, Correction *correction, int columns)
{
    correction->count = read_int(cursor, 0, MOST_COUNT);
    const int inputs = correction->count ? LEVEL + 1 + columns : 0;
    correction->gamma = read_float(cursor);
    correction->origin = take_floats(cursor, inputs);
    correction->steps = take_floats(cursor, inputs);
    correction->centres = take(cursor, times(correction->count, inputs), 2);
    correction->weights = take_floats(cursor, 3 * correction->count);
}

static void read_names(Cursor *cursor, Twin *twin)
{
    int ends = 0;
    twin->name_bytes = read_int(cursor, 1, MOST_COUNT);
    twin->names = take(cursor, twin->name_bytes, 1);
    if (!is_checking(cursor))
        return;
    for (int index = 0; index < twin->name_bytes; index++)
        ends += !twin->names[index];
    require(cursor, ends == twin->site.optics.columns);
}

static void read_twin(Cursor *cursor, Twin *twin)
{
    read_site(cursor, &twin->site);
    read_cells(cursor, &twin->cells, twin->site.optics.columns);
    for (int given = 0; given < 2; given++)
        for (int index = 0; index < HYPOTHESES; index++)
            read_hypothesis(cursor, &twin->hypotheses[given][index]);
    read_correction(cursor, &twin->correction, twin->site.optics.columns);
    twin->starts = read_int(cursor, STARTS, MOST_COUNT);
    require_room(cursor, twin->starts <= MOST_STARTS);
    twin->steady = read_int(cursor, 0, 1);
    twin->max_radius = read_positive(cursor), twin->plane_z = read_float(cursor);
    read_names(cursor, twin);
}

/* What a block holds, with pointers to its tables. */
typedef struct {
    Twin twin;
#ifdef LUXFIX_TONES
    Tones tones;
#endif
} Contents;

/* Returns a LUXFIX_BLOCK_ code, for a block whose header is sound. */
static int read_block(const Header *header, int thorough, Contents *contents)
{
    Cursor cursor = {(const uint8_t *)(header + 1), header->length - (uint32_t)sizeof *header, thorough, 0};
    read_twin(&cursor, &contents->twin);
#ifdef LUXFIX_TONES
    Tones *tones = &contents->tones;
    const int channels = channel_of(contents->twin.site.optics.columns);
    tones->channels = read_int(&cursor, channels, channels);
    tones->count = read_int(&cursor, channels, MOST_COUNT);
    require_room(&cursor, tones->count <= LUXFIX_TONES);
    tones->hz = take_floats(&cursor, tones->count);
    for (int tone = 0; tone < tones->count && is_checking(&cursor); tone++)
        require(&cursor, tones->hz[tone] > 0 && tones->hz[tone] < 1e9f);
#endif
    Optics *optics = &contents->twin.site.optics;
    optics->transmission.terms = 0;
    if (WALLS && cursor.left)
        read_field(&cursor, &optics->transmission, optics->lamps, 1, 1);
    require(&cursor, !cursor.left);
    return cursor.fault;
}

/* As zlib computes it. A table would be quicker, but this runs once for each block. */
static uint32_t crc_of(const uint8_t *bytes, size_t count)
{
    uint32_t crc = UINT32_MAX;
    while (count--) {
        crc ^= *bytes++;
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? 0xEDB88320u : 0u);
    }
    return ~crc;
}

static int check_header(const void *block, size_t size)
{
    const size_t unchecked = offsetof(Header, key);
    if (!block)
        return LUXFIX_BLOCK_NOT_A_MODEL;
    if ((uintptr_t)block % 4)
        return LUXFIX_BLOCK_MISALIGNED;
    if (size < sizeof(Header))
        return LUXFIX_BLOCK_TRUNCATED;
    const Header *header = block;
    if (header->magic != BLOCK_MAGIC)
        return LUXFIX_BLOCK_NOT_A_MODEL;
    if (header->layout != BLOCK_LAYOUT)
        return LUXFIX_BLOCK_OTHER_LAYOUT;
    if (header->length > LUXFIX_MOST_BLOCK_BYTES)
        return LUXFIX_BLOCK_TOO_LARGE;
    if (header->length > size)
        return LUXFIX_BLOCK_TRUNCATED;
    if (header->length < sizeof *header || header->length % 4)
        return LUXFIX_BLOCK_DAMAGED;
    if (crc_of((const uint8_t *)block + unchecked, header->length - unchecked) != header->crc)
        return LUXFIX_BLOCK_DAMAGED;
    return header->key == FIRMWARE_KEY ? LUXFIX_BLOCK_OK : LUXFIX_BLOCK_FOREIGN;
}
