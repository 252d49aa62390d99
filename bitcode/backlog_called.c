/* A queue of pages of rows. Those that are begun while it holds work_mem go to a file. */
#include "backlog.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "storage/buffile.h"

/* A window reads in a few places at once: at its row, and at either end of its frame. */
#define READ_PAGES 4

/* Its rows grow from the start, and their offsets from the end. */
typedef struct BacklogPage
{
    int64 first;
    uint32 size;
    bool is_for_file;
    /* NULL once it has been written, to this place. */
    char *bytes;
    int segment;
    off_t offset;
} BacklogPage;

struct Backlog
{
    PlanState *user;
    Former *former;
    MemoryContext memory;
    /* Those from `oldest` up to `end` are in use. */
    BacklogPage *pages;
    int64 oldest, end, capacity;
    int64 rows;
    /* Of the last page. */
    uint32 used;
    int64 held;
    BufFile *file;
    /* How many pages are in use there, and where the next goes. */
    int64 written;
    int segment;
    off_t offset;
    BacklogPage read[READ_PAGES];
};

void
jit_empty_backlog(Backlog *backlog)
{
    if (backlog->file != NULL)
        BufFileClose(backlog->file);
    MemoryContextReset(backlog->memory);
    *backlog = (Backlog) {backlog->user, backlog->former, backlog->memory};
}

static void
shut_down(Datum backlog)
{
    jit_empty_backlog((Backlog *) backlog);
}

Backlog *
jit_new_backlog(PlanState *user, Former *former)
{
    Backlog *backlog = palloc(sizeof *backlog);

    *backlog = (Backlog) {user, former,
                          AllocSetContextCreate(CurrentMemoryContext, "jit_provider backlog",
                                                ALLOCSET_DEFAULT_SIZES)};
    return backlog;
}

INLINE uint32 *
offset_in(const BacklogPage *page, int64 position)
{
    return (uint32 *) (page->bytes + page->size) - 1 - (position - page->first);
}

static void
seek(Backlog *backlog, int segment, off_t offset)
{
    if (BufFileSeek(backlog->file, segment, offset, SEEK_SET) != 0)
        ereport(ERROR, errcode_for_file_access(), errmsg("could not seek in a temporary file"));
}

static void
write_out(Backlog *backlog, BacklogPage *page)
{
    MemoryContext before = MemoryContextSwitchTo(backlog->memory);

    if (backlog->file == NULL)
        backlog->file = BufFileCreateTemp(false);
    MemoryContextSwitchTo(before);
    if (backlog->written++ == 0)
        backlog->offset = backlog->segment = 0;
    seek(backlog, page->segment = backlog->segment, page->offset = backlog->offset);
    BufFileWrite(backlog->file, page->bytes, page->size);
    BufFileTell(backlog->file, &backlog->segment, &backlog->offset);
    pfree(page->bytes);
    page->bytes = NULL;
}

static void
make_room_for_page(Backlog *backlog)
{
    int64 count = backlog->end - backlog->oldest;
    BacklogPage *old = backlog->pages;

    backlog->capacity = 2 * count + 16;
    backlog->pages = MemoryContextAllocHuge(backlog->memory, backlog->capacity * sizeof *old);
    if (old == NULL)
        RegisterExprContextCallback(backlog->user->ps_ExprContext, shut_down, (Datum) backlog);
    else
    {
        memcpy(backlog->pages, old + backlog->oldest, count * sizeof *old);
        pfree(old);
    }
    backlog->oldest = 0;
    backlog->end = count;
}

static pg_noinline void
begin_page(Backlog *backlog, uint32 row_size)
{
    BacklogPage page = {backlog->rows, Max(row_size + MAXIMUM_ALIGNOF, BLCKSZ),
                        backlog->held >= work_mem * INT64CONST(1024)};

    if (backlog->end > 0 && backlog->pages[backlog->end - 1].is_for_file)
        write_out(backlog, &backlog->pages[backlog->end - 1]);
    if (backlog->end == backlog->capacity)
        make_room_for_page(backlog);
    page.bytes = MemoryContextAllocExtended(
        backlog->memory, page.size, MCXT_ALLOC_HUGE | (page.is_for_file ? MCXT_ALLOC_ZERO : 0));
    backlog->held += page.is_for_file ? 0 : page.size;
    backlog->pages[backlog->end++] = page;
    backlog->used = 0;
}

/* On the last page, for a row and its offset. */
INLINE bool
has_room(const Backlog *backlog, uint32 size)
{
    const BacklogPage *page = &backlog->pages[backlog->end - 1];

    return backlog->used + size + (backlog->rows - page->first + 1) * sizeof(uint32) <= page->size;
}

void
jit_add_to_backlog(Backlog *backlog, TupleTableSlot *row)
{
    MinimalTuple tuple = TTS_IS_MINIMALTUPLE(row)
                             ? ExecFetchSlotMinimalTuple(row, NULL)
                             : HJTUPLE_MINTUPLE(jit_form_row(backlog->former, row));
    uint32 size = MAXALIGN(tuple->t_len);

    if (backlog->end == 0 || !has_room(backlog, size))
        begin_page(backlog, size);

    const BacklogPage *page = &backlog->pages[backlog->end - 1];

    memcpy(page->bytes + backlog->used, tuple, tuple->t_len);
    *offset_in(page, backlog->rows++) = backlog->used;
    backlog->used += size;
}

/* Keeps the pages that were read last, with the very last in front. */
static pg_noinline const BacklogPage *
read_back(Backlog *backlog, const BacklogPage *page)
{
    BacklogPage *read = backlog->read;
    int index = 0;

    while (index < READ_PAGES - 1 && read[index].bytes != NULL && read[index].first != page->first)
        index++;

    BacklogPage copy = read[index];

    if (copy.bytes == NULL || copy.first != page->first)
    {
        char *old = copy.bytes;

        copy = *page;
        copy.bytes = MemoryContextAllocHuge(backlog->memory, page->size);
        seek(backlog, page->segment, page->offset);
        if (BufFileRead(backlog->file, copy.bytes, page->size) != page->size)
            ereport(ERROR, errcode_for_file_access(), errmsg("could not read a temporary file"));
        if (old != NULL)
            pfree(old);
    }
    memmove(read + 1, read, index * sizeof *read);
    *read = copy;
    return read;
}

MinimalTuple
jit_backlog_row(Backlog *backlog, int64 position, bool *is_fleeting)
{
    int64 low = backlog->oldest, high = backlog->end - 1;

    if (position >= backlog->pages[high].first)
        low = high;
    else if (position < backlog->pages[low + 1].first)
        high = low;
    while (low < high)
    {
        int64 middle = (low + high + 1) / 2;

        if (backlog->pages[middle].first <= position)
            low = middle;
        else
            high = middle - 1;
    }

    const BacklogPage *page = &backlog->pages[low];

    *is_fleeting = page->is_for_file;
    if (page->bytes == NULL)
        page = read_back(backlog, page);
    return (MinimalTuple) (page->bytes + *offset_in(page, position));
}

void
jit_trim_backlog(Backlog *backlog, int64 position)
{
    while (backlog->oldest + 1 < backlog->end &&
           backlog->pages[backlog->oldest + 1].first <= position)
    {
        const BacklogPage *page = &backlog->pages[backlog->oldest++];

        if (page->is_for_file)
            backlog->written--;
        else
        {
            backlog->held -= page->size;
            pfree(page->bytes);
        }
    }
}
