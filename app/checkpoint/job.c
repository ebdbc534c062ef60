#include "checkpoint/destination.h"
#include "checkpoint/write.h"

#include <stdlib.h>

static bitroof_status write_output(br_stream *stream, GHashTable *dropped)
{
    BR_TRY(br_check_destination(stream, dropped));
    return stream->job->in.is_folder ? br_write_folder(stream, dropped) : br_write_file(stream);
}

bitroof_status br_write_checkpoint(br_job *job)
{
    br_stream stream;
    GHashTable *dropped = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    bitroof_status status = br_open_stream(job, &stream);
    if (status == BITROOF_OK)
        status = dropped ? write_output(&stream, dropped) : br_no_memory(job->error);
    br_close_stream(&stream);
    g_hash_table_unref(dropped);
    return status;
}

void br_close_job(br_job *job)
{
    br_close_checkpoint(&job->in);
    free(job->config_text);
    job->config_text = NULL;
}
