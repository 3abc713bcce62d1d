/** By scheme, for a URL that names no port. */
export const mqttPorts: Readonly<Record<string, number>> = { mqtt: 1883, mqtts: 8883, ws: 80, wss: 443 };
