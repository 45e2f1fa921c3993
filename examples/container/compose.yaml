# Keys lie in config/devices, readable by group 5683. After a change: docker compose kill -s HUP
services:
  docd:
    image: docd
    build:
      context: ../..
      dockerfile: examples/container/Containerfile
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    tmpfs: ["/run/docd:uid=5683,gid=5683,mode=755"]
    volumes: ["./config:/etc/docd:ro", "state:/var/lib/docd"]
    ports: ["5683:5683/udp", "127.0.0.1:9153:9153"]

volumes:
  state:
