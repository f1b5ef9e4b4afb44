/* The public functions for a model that may have come from a block. */

/* Returns 0 if the block's header shows that it was erased or replaced while the model was in use. */
static int open_model(const luxfix_model *model, Contents *contents)
{
    const Header *header = model->block;
    if (header)
        return header->magic == BLOCK_MAGIC && header->crc == model->id && !read_block(header, 0, contents);
    contents->twin = TWIN;
#ifdef LUXFIX_TONES
    contents->tones = TONES;
#endif
    return 1;
}

luxfix_model luxfix_built_in_model(void) { return (luxfix_model){BUILT_IN_ID, LUXFIX_LAMPS, 0}; }

int luxfix_load_model(luxfix_model *model, const void *block, size_t size)
{
    Contents contents;
    int fault = check_header(block, size);
    if (!fault)
        fault = read_block(block, 1, &contents);
    if (!fault)
        *model = (luxfix_model){((const Header *)block)->crc, contents.twin.site.optics.columns, block};
    return fault;
}

static const char *next_name(const char *name) { return name + strlen(name) + 1; }

const char *luxfix_column_name(const luxfix_model *model, int column)
{
    Contents contents;
    if (!open_model(model, &contents) || column < 0 || column >= contents.twin.site.optics.columns)
        return 0;
    const char *name = (const char *)contents.twin.names;
    while (column--)
        name = next_name(name);
    return name;
}

int luxfix_find_column(const luxfix_model *model, const char *name)
{
    const char *own = luxfix_column_name(model, 0);
    for (int column = 0; own && column < model->columns; column++, own = next_name(own))
        if (!strcmp(own, name))
            return column;
    return LUXFIX_NO_LAMP;
}

void luxfix_clear_reading(const luxfix_model *model, luxfix_reading *reading)
{
    reading->model_id = model->id;
    for (int column = 0; column < LUXFIX_MOST_COLUMNS; column++)
        reading->rss[column] = NAN;
}

#ifdef LUXFIX_TONES
int luxfix_model_demodulate(const luxfix_model *model, luxfix_demodulator *demodulator,
                            const LUXFIX_SAMPLE *samples, luxfix_reading *reading)
{
    Contents contents;
    luxfix_clear_reading(model, reading);
    return open_model(model, &contents) ? demodulate(demodulator, &contents.tones, samples, reading->rss) : 1;
}
#endif

int luxfix_model_locate(const luxfix_model *model, const luxfix_reading *reading, const float *normal,
                        float heading_deg, const luxfix_fix *last, luxfix_fix *fix)
{
    Contents contents;
    if (reading->model_id != model->id || !open_model(model, &contents))
        return no_fix(fix, LUXFIX_REASON_UNEXPLAINED);
    return locate(&contents.twin, reading->rss, normal, heading_deg, last, fix);
}
