export const DEFAULT_PORT = 7400;
export const DEFAULT_CONSOLE_PORT = 7401;

export interface ProcessFlags {
  host: string;
  data: string;
  publicUrl?: string;
  internalUrl?: string;
  hostSuffix?: string;
  copyFolder?: string;
}

export interface GatewayFlags extends ProcessFlags {
  port: number;
  allowHost?: string[];
  webhookPort?: number;
  webhookUrl?: string;
  consolePort?: number;
  consoleHost: string;
  temporalUi?: string;
  replaceSecretKey?: boolean;
}

export interface UpFlags extends GatewayFlags {
  reset?: boolean;
}

export interface WorkerFlags extends ProcessFlags {
  metricsPort?: number;
  workerHost?: string;
}
