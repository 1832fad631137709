"""Training graphs, forward-backward and Baum-Welch updates, for Gaussians and tables alike."""
