/* From a group's options, the environment and the defaults to a rank's checked settings. */
#ifndef ASK_API_GROUP_SETTINGS_H
#define ASK_API_GROUP_SETTINGS_H

#include "core/group/rank/rank.h"

/* Rank 0 waits for its own name to resolve. It leaves the config's callback alone. */
int group_settings_read(struct rank_config *config, const ask_group_options *options,
                        struct failure *failure);

#endif
