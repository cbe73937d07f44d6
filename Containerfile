# npud, built from this checkout, for trying it with nothing installed:
#
#   podman build -t npud -f Containerfile .
#   podman run --rm npud                            # the demo
#   podman run --rm -it npud tools/dev exec bash    # a shell with the programs
FROM debian:13
WORKDIR /npud

COPY tools/devenv/packages.txt tools/devenv/
RUN sed -i 's/^Suites: trixie trixie-updates/& trixie-backports/' /etc/apt/sources.list.d/debian.sources && \
    apt-get update && \
    grep -v '^#' tools/devenv/packages.txt | xargs apt-get install -y --no-install-recommends curl && \
    rm -rf /var/lib/apt/lists/*

COPY . .
RUN tools/dev build
CMD ["tools/dev", "demo"]
