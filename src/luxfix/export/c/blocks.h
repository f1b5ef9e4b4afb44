
/* Models that arrive as blocks of data, so that an update needs no rebuild:

       luxfix export updated.lfx --block-for THIS_FOLDER -o updated.bin

   The functions above always use the model that is built in. Those below use the one that you name. */
#define LUXFIX_BLOCKS 1
#define LUXFIX_MOST_COLUMNS $most_columns
#define LUXFIX_MOST_BLOCK_BYTES $most_block_bytes /* room to set aside for one block */

typedef struct {
    uint32_t id;       /* the block's CRC-32, which `luxfix export` prints */
    int columns;       /* of a reading. A lamp that is added or retired changes their number and order */
    const void *block; /* NULL for the built-in model */
} luxfix_model;

/* A reading, marked with the model in whose order it is. Any other model gives it no fix. */
typedef struct {
    uint32_t model_id;
    float rss[LUXFIX_MOST_COLUMNS];
} luxfix_reading;

enum {
    LUXFIX_BLOCK_OK,
    LUXFIX_BLOCK_MISALIGNED,   /* its address is no multiple of 4 */
    LUXFIX_BLOCK_TRUNCATED,    /* it is longer than the bytes given */
    LUXFIX_BLOCK_NOT_A_MODEL,  /* such as erased flash, or a null pointer */
    LUXFIX_BLOCK_OTHER_LAYOUT, /* it is from a version of luxfix that lays blocks out differently */
    LUXFIX_BLOCK_DAMAGED,      /* its CRC-32 is wrong */
    LUXFIX_BLOCK_FOREIGN,      /* it is for another site, receiver, demodulator or prefix */
    LUXFIX_BLOCK_TOO_LARGE,    /* it has more bytes, lamps or cells than this build has room for */
    LUXFIX_BLOCK_INVALID       /* a count, an index or a number in it cannot be right */
};

luxfix_model luxfix_built_in_model(void);

/* Check a block among `size` bytes of RAM or memory-mapped flash, and return a LUXFIX_BLOCK_ code. Only if that
   is LUXFIX_BLOCK_OK does `model` change. Nothing is copied: leave the block as it is while the model is in
   use, and receive the next one somewhere else. */
int luxfix_load_model(luxfix_model *model, const void *block, size_t size);

/* The name of a column, in UTF-8, or NULL if there is none. */
const char *luxfix_column_name(const luxfix_model *model, int column);

/* The column that has this name, or LUXFIX_NO_LAMP. */
int luxfix_find_column(const luxfix_model *model, const char *name);

/* A reading for this model, with no column measured yet. */
void luxfix_clear_reading(const luxfix_model *model, luxfix_reading *reading);

#ifdef LUXFIX_TONES
/* As luxfix_demodulate, with this model's tones. Returns 2 if the rate and the window cannot measure them. */
int luxfix_model_demodulate(const luxfix_model *model, luxfix_demodulator *demodulator,
                            const LUXFIX_SAMPLE *samples, luxfix_reading *reading);
#endif

/* As luxfix_locate_with_heading. A reading of another model gets LUXFIX_REASON_UNEXPLAINED. */
int luxfix_model_locate(const luxfix_model *model, const luxfix_reading *reading, const float *normal,
                        float heading_deg, const luxfix_fix *last, luxfix_fix *fix);
