# Run two chains of the installed R package's diffusion model, with do and dn equal, until stopped.
# Arguments: the model file, the table of trials, and the iterations between reports.
library(rtmpt)
given <- commandArgs(trailingOnly = TRUE)
model <- to_drtmpt_model(mdl_file = given[1])
for (equate in c(set_a_equal, set_nu_equal, set_omegas_equal)) model <- equate(model, c("do", "dn"))
trials <- read.csv(given[2])
table <- data.frame(subj = trials$person, group = 0, tree = trials$tree, cat = trials$category,
                    rt = trials$rt)
fit_drtmpt(model, to_drtmpt_data(table, model), n.chains = 2, Irep = as.integer(given[3]),
           flags = list(random_init = TRUE))
