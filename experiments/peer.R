# Run two chains of the installed R package rtmpt on model.mdl and trials.txt in this folder,
# and write the draws of the population means. Arguments: sweeps, and sweeps between reports.
library(rtmpt)
sizes <- as.integer(commandArgs(trailingOnly = TRUE))
fit <- fit_ertmpt(to_ertmpt_model(mdl_file = "model.mdl"), read.table("trials.txt", header = TRUE),
                  n.chains = 2, n.iter = sizes[1] / 10, n.thin = 10, Irep = sizes[2],
                  n.burnin = sizes[2], Rhat_max = 1e6)
for (chain in 1:2) {
  draws <- as.matrix(fit$samples[[chain]])
  means <- draws[, grepl("^(exp_)?mu_", colnames(draws))]
  write.csv(means, sprintf("chain%d.csv", chain), row.names = FALSE)
}
