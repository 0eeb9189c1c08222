"""Legendre transforms, the binary kl, quadrature, random bits and confidence limits."""
