"""Model text -> Model -> dense padded path-edge arrays."""
